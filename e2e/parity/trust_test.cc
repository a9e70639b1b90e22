// Which certificate chains are trusted. Each chain is tried in both directions: the API server
// presents it to the node, and a client presents it to the node's secure port.
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "e2e/harness/harness.h"
#include "e2e/parity/certificates.h"
#include "e2e/parity/machine.h"
#include "e2e/parity/parity.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e::parity {
namespace {

using Recipe = CertificateRecipe;

// Whom the kubelet trusts with a chain.
enum Trusted { kBoth, kNeither, kOnlyServer, kOnlyClient };

struct Chain {
  std::string name;
  Trusted trusted;
  std::vector<Recipe> certificates;
  // The certificates in the CA file, and those that the peer sends.
  std::vector<std::string> bundle = {"root"};
  std::vector<std::string> sent = {"leaf"};
  // Whether the kubeconfig names the server by its address.
  bool by_address = false;
  // If Mooring refuses this server on purpose, the row that says so. The test's own TLS client
  // cannot present such a chain, so it is not tried on the secure port.
  std::string refusal_row;
};

constexpr char kKeyUsageRow[] = "A peer's certificate lacks the key usage `digitalSignature`";

const Recipe kRoot = {.id = "root"};
const Recipe kLeaf = {.id = "leaf", .issuer = "root"};
const Recipe kMiddle = {.id = "middle", .issuer = "root"};
const Recipe kLeafOfMiddle = {.id = "leaf", .issuer = "middle"};
const Recipe kExpiredRoot = {
    .id = "old", .subject = "root", .key = "root", .until = absl::Hours(-24)};

Recipe With(Recipe recipe, const std::string& extension, const std::string& value) {
  recipe.extensions[extension] = value;
  return recipe;
}

Recipe Constrained(const Recipe& recipe, const std::string& constraints) {
  return With(recipe, "nameConstraints", "critical," + constraints);
}

Recipe LeafNamed(const std::string& names) { return With(kLeaf, "subjectAltName", names); }

const std::vector<Chain> kChains = {
    // Building a path.
    {"ExpiredCaBeforeItsRenewal", kBoth, {kExpiredRoot, kRoot, kLeaf}, {"old", "root"}},
    {"ExpiredCaAfterItsRenewal", kBoth, {kExpiredRoot, kRoot, kLeaf}, {"root", "old"}},
    {"OnlyTheExpiredCa", kNeither, {kExpiredRoot, kRoot, kLeaf}, {"old"}},
    {"FutureCaAndANamesakeComeFirst",
     kBoth,
     {{.id = "future", .subject = "root", .key = "root", .from = absl::Hours(24)},
      {.id = "namesake", .subject = "root"},
      kRoot,
      kLeaf},
     {"future", "namesake", "root"}},
    {"OnlyANamesakeWithAnotherKey",
     kNeither,
     {{.id = "namesake", .subject = "root"}, kRoot, kLeaf},
     {"namesake"}},
    {"IntermediatesOutOfOrderWithAnExpiredOne",
     kBoth,
     {kRoot,
      kMiddle,
      {.id = "old",
       .issuer = "root",
       .subject = "lower",
       .key = "lower",
       .until = absl::Hours(-24)},
      {.id = "lower", .issuer = "middle"},
      {.id = "leaf", .issuer = "lower"}},
     {"root"},
     {"leaf", "root", "old", "middle", "lower"}},
    {"CrossSignedByAnUnknownRootFirst",
     kBoth,
     {kRoot,
      {.id = "unknown"},
      {.id = "cross", .issuer = "unknown", .subject = "middle", .key = "middle"},
      kMiddle,
      kLeafOfMiddle},
     {"root"},
     {"leaf", "cross", "unknown", "middle"}},
    {"MissingIntermediate", kNeither, {kRoot, kMiddle, kLeafOfMiddle}},
    {"AnIntermediateAsTheAnchor", kBoth, {kRoot, kMiddle, kLeafOfMiddle}, {"middle"}},
    {"TheLeafAsTheAnchor", kBoth, {kRoot, kLeaf}, {"leaf"}},
    {"KeyIdentifiersDisagree",
     kBoth,
     {With(kRoot, "subjectKeyIdentifier", "01:02"),
      With(kLeaf, "2.5.29.35", "DER:30:04:80:02:03:04")}},
    {"ExpiredLeaf", kNeither, {kRoot, {.id = "leaf", .issuer = "root", .until = absl::Hours(-24)}}},
    // What may sign.
    {"Version1Root", kBoth, {{.id = "root", .version_1 = true}, kLeaf}},
    {"RootWithoutBasicConstraints", kNeither, {With(kRoot, "basicConstraints", ""), kLeaf}},
    {"RootWithoutTheCertSignUsage", kNeither, {With(kRoot, "keyUsage", "digitalSignature"), kLeaf}},
    {"IntermediateThatIsNotACa",
     kNeither,
     {kRoot, With(kMiddle, "basicConstraints", "CA:FALSE"), kLeafOfMiddle},
     {"root"},
     {"leaf", "middle"}},
    {"PathTooLong",
     kNeither,
     {With(kRoot, "basicConstraints", "CA:TRUE,pathlen:0"), kMiddle, kLeafOfMiddle},
     {"root"},
     {"leaf", "middle"}},
    {"UnknownCriticalExtension", kNeither, {With(kRoot, "1.2.3.4", "critical,DER:05:00"), kLeaf}},
    {"UnknownExtensionThatIsNotCritical", kBoth, {With(kRoot, "1.2.3.4", "DER:05:00"), kLeaf}},
    // Algorithms.
    {"RsaRootSignedWithSha1",
     kBoth,
     {{.id = "root", .key_kind = KeyKind::kRsa, .signed_with_sha1 = true}, kLeaf}},
    {"LeafSignedWithSha1",
     kNeither,
     {kRoot, {.id = "leaf", .issuer = "root", .signed_with_sha1 = true}}},
    {"Ed25519",
     kBoth,
     {{.id = "root", .key_kind = KeyKind::kEd25519},
      {.id = "leaf", .issuer = "root", .key_kind = KeyKind::kEd25519}}},
    {"LargerCurves",
     kBoth,
     {{.id = "root", .key_kind = KeyKind::kP384},
      {.id = "leaf", .issuer = "root", .key_kind = KeyKind::kP521}}},
    // Usages.
    {"LeafWithAnyUsage", kBoth, {kRoot, With(kLeaf, "extendedKeyUsage", "anyExtendedKeyUsage")}},
    {"LeafWhoseKeyUsageForbidsSigning",
     kBoth,
     {kRoot, With(kLeaf, "keyUsage", "critical,keyCertSign")},
     {"root"},
     {"leaf"},
     false,
     kKeyUsageRow},
    {"LeafForClientsOnly", kOnlyClient, {kRoot, With(kLeaf, "extendedKeyUsage", "clientAuth")}},
    {"RootForServersOnly", kOnlyServer, {With(kRoot, "extendedKeyUsage", "serverAuth"), kLeaf}},
    // Name constraints.
    {"PermittedAddress",
     kBoth,
     {Constrained(kRoot, "permitted;IP:127.0.0.0/255.0.0.0"), kLeaf},
     {"root"},
     {"leaf"},
     true},
    {"AddressNotPermitted",
     kNeither,
     {Constrained(kRoot, "permitted;IP:10.0.0.0/255.0.0.0"), kLeaf},
     {"root"},
     {"leaf"},
     true},
    {"ExcludedAddressThatIsNotDialled",
     kNeither,
     {kRoot, Constrained(kMiddle, "excluded;IP:127.0.0.0/255.0.0.0"), kLeafOfMiddle},
     {"root"},
     {"leaf", "middle"}},
    {"OnlyIpv6Permitted", kNeither, {Constrained(kRoot, "permitted;IP:::/::"), kLeaf}},
    {"PermittedNamesOfEveryType",
     kBoth,
     {Constrained(kRoot,
                  "permitted;DNS:.TEST,permitted;email:example.com,permitted;URI:.example.com"),
      LeafNamed("DNS:$HOST,IP:$IP,email:a@example.com,URI:spiffe://a.example.com/b")}},
    {"ASecondNameIsNotPermitted",
     kNeither,
     {Constrained(kRoot, "permitted;DNS:test"), LeafNamed("DNS:$HOST,DNS:kubernetes.default")}},
    {"ExcludedName", kNeither, {Constrained(kRoot, "excluded;DNS:$HOST"), kLeaf}},
    {"ACommonNameOutsideTheConstraints",
     kBoth,
     {Constrained(kRoot, "permitted;DNS:test"),
      {.id = "leaf",
       .issuer = "root",
       .subject = "a.example.com",
       .extensions = {{"subjectAltName", "IP:$IP"}}}},
     {"root"},
     {"leaf"},
     true},
    {"AConstrainedCaBeforeAnUnconstrainedTwin",
     kBoth,
     {Constrained({.id = "twin", .subject = "root", .key = "root"}, "permitted;DNS:example.com"),
      kRoot, kLeaf},
     {"twin", "root"}},
    // The server's name.
    {"WildcardInUpperCase", kBoth, {kRoot, LeafNamed("DNS:*.Trust.TEST")}},
    {"WildcardForTwoLabels", kOnlyClient, {kRoot, LeafNamed("DNS:*.test")}},
    {"PartialWildcard", kOnlyClient, {kRoot, LeafNamed("DNS:chain*.trust.test")}},
    {"NameOnlyInTheCommonName",
     kOnlyClient,
     {kRoot,
      {.id = "leaf",
       .issuer = "root",
       .subject = "$HOST",
       .extensions = {{"subjectAltName", ""}}}}},
    {"AddressWrittenAsADnsName",
     kOnlyClient,
     {kRoot, LeafNamed("DNS:$IP")},
     {"root"},
     {"leaf"},
     true},
};

// The API server chooses the chain by the name or the address that it is called by.
std::string Host(size_t chain) { return absl::StrCat("chain", chain, ".trust.test"); }
std::string Address(size_t chain) { return absl::StrCat("127.1.0.", chain + 1); }

struct ChainFiles {
  std::string bundle_pem;
  std::string peer_file;  // The certificates that the peer sends, and its key.
};

const std::vector<ChainFiles>& Files() {
  static const std::vector<ChainFiles> kFiles = [] {
    const std::string directory = Must(cluster::NewDirectory("chains"));
    std::vector<ChainFiles> files;
    for (const Chain& chain : kChains) {
      const auto made =
          MakeCertificates(chain.certificates, Host(files.size()), Address(files.size()));
      std::string bundle = "Text between certificates is ignored.\n";
      std::string sent;
      for (const std::string& id : chain.bundle) bundle += made.at(id).pem;
      for (const std::string& id : chain.sent) sent += made.at(id).pem;
      files.push_back({bundle, WriteFile(directory + "/" + chain.name,
                                         sent + made.at("leaf").key->StoredForm())});
    }
    return files;
  }();
  return kFiles;
}

const bool kConfigured = ConfigureApiServer([] {
  std::vector<std::string> flags;
  for (size_t i = 0; i < kChains.size(); ++i) {
    const std::string& file = Files()[i].peer_file;
    flags.push_back(
        absl::StrCat("--tls-sni-cert-key=", file, ",", file, ":", Host(i), ",", Address(i)));
  }
  return flags;
});

std::vector<Case> ApiServerCases() {
  std::vector<Case> cases;
  for (size_t i = 0; i < kChains.size(); ++i) {
    Case spec{.name = kChains[i].name, .hosts = absl::StrCat("127.0.0.1 ", Host(i))};
    spec.prepare = [i](Machine& machine) {
      machine.Write("bundle.crt", Files()[i].bundle_pem);
      machine.WriteKubeconfig(absl::StrCat("server: \"https://",
                                           kChains[i].by_address ? Address(i) : Host(i),
                                           ":$SERVER\", certificate-authority: bundle.crt"));
    };
    if (kChains[i].trusted == kNeither || kChains[i].trusted == kOnlyClient) {
      spec.result = kStaysOut;
      spec.kubelet_logs = "x509: ";
      const bool expired =
          kChains[i].name == "OnlyTheExpiredCa" || kChains[i].name == "ExpiredLeaf";
      spec.mooring_logs = expired ? "ApiServerCertificateDates" : "ApiServerNotTrusted";
    }
    if (!kChains[i].refusal_row.empty()) {
      spec.differences = {{kChains[i].refusal_row, "result", kStaysOut}};
      spec.mooring_logs = "digitalSignature";
    }
    cases.push_back(spec);
  }
  return cases;
}

// One start of each program judges all the chains, because --client-ca-file holds all the bundles.
Case SecurePortCase() {
  Case spec{.name = "EveryChain", .flags = "--client-ca-file=$DIR/bundles.crt"};
  spec.prepare = [](Machine& machine) {
    std::string bundles;
    for (const ChainFiles& files : Files()) bundles += files.bundle_pem;
    machine.Write("bundles.crt", bundles);
  };
  spec.probe = [](Machine& machine, Facts& facts) {
    Await("the secure port",
          [&] { return HttpClient({.port = machine.port()}).Get("/pods").status == 401; });
    for (size_t i = 0; i < kChains.size(); ++i) {
      if (!kChains[i].refusal_row.empty()) continue;
      HttpClient client({.port = machine.port(), .client_file = Files()[i].peer_file});
      const Reply reply = client.Get("/pods");
      facts["client." + kChains[i].name] =
          reply.status == 0 ? reply.body : absl::StrCat(reply.status);
    }
  };
  for (const Chain& chain : kChains) {
    if (!chain.refusal_row.empty()) continue;
    const bool trusted = chain.trusted == kBoth || chain.trusted == kOnlyClient;
    spec.expected["client." + chain.name] = trusted ? "200" : "401";
  }
  return spec;
}

const bool kApiServerAdded = AddCases("ApiServerChain", ApiServerCases());
const bool kSecurePortAdded = AddCases("ClientChain", {SecurePortCase()});

}  // namespace
}  // namespace mooring::e2e::parity
