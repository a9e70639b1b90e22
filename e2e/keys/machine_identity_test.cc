// Enrolled machines, the shipped token and the approver, in a cluster that approves nothing itself.

#include <filesystem>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "base/pki/testing/test_requests.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "e2e/keys/emulators.h"
#include "gmock/gmock.h"
#include "tools/cluster/authority.h"

namespace mooring::e2e {
namespace {

const bool kConfigured = ConfigureCluster({.approve_renewals = false});

constexpr char kToken[] = "abcdef.0123456789abcdef";
constexpr char kAnnotation[] = "mooring/machine-evidence";

HttpClient TokenHolder() {
  return HttpClient(
      {.port = TheCluster().port(), .ca_file = TheCluster().ca_file(), .token = kToken});
}

// Applies the shipped manifests once, and returns the approver's kubeconfig.
const std::string& SetUpCluster() {
  static const std::string kKubeconfig = [] {
    Apply("deploy/approver-machines.yaml");
    const Outcome applied = Kubectl(
        {"apply", "-f", "-"},
        absl::StrReplaceAll(ReadFile(DataPath("deploy/machine-token.yaml")),
                            {{"TOKEN_ID", "abcdef"}, {"TOKEN_SECRET", "0123456789abcdef"}}));
    EXPECT_EQ(applied.code, 0) << applied.err;
    Await("the token to work", [] { return TokenHolder().Get(kCsrs).ok(); });
    return WriteFile(Must(cluster::NewDirectory("approver")) + "/kubeconfig",
                     TheCluster().Kubeconfig({.token = ServiceAccountToken("mooring-approver")}));
  }();
  return kKubeconfig;
}

// Each story has an approver with a list of its own. They leave each other's machines pending.
class Approver {
 public:
  explicit Approver(const std::vector<std::string>& more_flags = {}) {
    List("");
    flags_ = {"--kubeconfig", SetUpCluster(), "--machines", file_};
    flags_.insert(flags_.end(), more_flags.begin(), more_flags.end());
    std::vector<std::string> argv = {MooringPath(), "approve",
                                     absl::StrCat("--metrics-bind-address=127.0.0.1:", port_)};
    argv.insert(argv.end(), flags_.begin(), flags_.end());
    process_ = Must(Process::Start({argv}));
    Await("the approver", [this] { return Logged("Judging client CSRs"); });
  }
  ~Approver() {
    if (Failed()) std::cerr << cluster::Tail(process_->err(), 20);
  }

  void List(const std::string& lines) const { WriteFile(file_, lines); }
  bool Logged(const std::string& text) const { return absl::StrContains(process_->err(), text); }
  std::string Log() const { return process_->err(); }
  bool HasMetric(const std::string& line) const {
    return absl::StrContains(HttpClient({.port = port_, .tls = false}).Get("/metrics").body,
                             "\nmooring_approver_" + line + "\n");
  }
  Outcome Explain(const std::string& csr) const {
    std::vector<std::string> args = {"explain", csr};
    args.insert(args.end(), flags_.begin(), flags_.end());
    return Mooring(args);
  }

 private:
  const std::string file_ = Must(cluster::NewDirectory("machines")) + "/machines.yaml";
  const int port_ = cluster::NewPort();
  std::vector<std::string> flags_;
  std::unique_ptr<Process> process_;
};

// A node that has the standing token, which nothing auto-approves.
class Machine : public Node {
 public:
  explicit Machine(const std::string& name) : Node(name) {
    SetUpCluster();
    AutoApproveClient(false);
    WriteFile(bootstrap_kubeconfig(), TheCluster().Kubeconfig({.token = kToken}));
  }

  void UseTpm() {
    Must(tpm.Start());
    flags["key-store"] = tpm.key_store();
  }

  Outcome TryEnroll(std::vector<std::string> args) {
    args.insert(args.begin(), {"enroll", "--root-dir", root_dir(), "--hostname-override",
                               flags["hostname-override"]});
    if (flags.contains("key-store")) args.push_back("--key-store=" + flags["key-store"]);
    return Mooring(args);
  }
  std::string Enroll(const std::vector<std::string>& args = {}) {
    const Outcome outcome = TryEnroll(args);
    EXPECT_EQ(outcome.code, 0);
    EXPECT_EQ(outcome.err, "");
    return outcome.out;
  }

  // Replaces the stored certificate by one for the same key that ran out two years ago.
  void ExpireCertificate() {
    const std::string text = ReadFile(client_file());
    const base::Certificate leaf = Leaf(client_file());
    const absl::Time end = absl::Now() - absl::Hours(2 * 8760);
    const std::string expired =
        Must(TheCluster().authority().Sign({.names = leaf.names,
                                            .public_key = leaf.public_key,
                                            .not_before = end - absl::Hours(8760),
                                            .not_after = end,
                                            .client_auth = true}));
    WriteFile(std::filesystem::canonical(client_file()),
              absl::StrReplaceAll(text, {{base::ToPem({leaf}), expired}}));
  }

  std::string Status() const { return Mooring({"status", "--root-dir", root_dir()}).out; }

  SoftwareTpm tpm{Must(cluster::NewDirectory("tpm"))};
};

std::string Trimmed(const std::string& line) { return std::string(absl::StripSuffix(line, "\n")); }

std::string AwaitEventAbout(const Csr& csr) {
  std::vector<Json> events;
  Await("an Event", [&] {
    events = Get("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=" +
                 csr.name)["items"]
                 .items();
    return !events.empty();
  });
  return events.front()["message"].str();
}

Reply FileAsThief(const std::string& name, const std::string& request_pem,
                  const std::string& evidence) {
  constexpr char kBody[] = R"({"metadata": {"name": "$0", "annotations": {"$1": $2}},
      "spec": {"request": "$3", "signerName": "$4", "usages": ["digital signature", "client auth"]}})";
  return TokenHolder().Send(
      {.method = "POST",
       .path = kCsrs,
       .body = absl::Substitute(kBody, name, kAnnotation, Json::Quote(evidence),
                                absl::Base64Escape(request_pem), kClientSigner)});
}

STORY(Enroll, PrintsOneLineAndFindsItsKeyAgain) {
  Machine node("enrolled");
  EXPECT_TRUE(Contains(node.TryEnroll({"--certificate=machine.crt"}).err, "no machine key"));
  const std::string line = node.Enroll();
  EXPECT_THAT(line, testing::MatchesRegex("enrolled: sha256:[0-9a-f]{64}\n"));
  EXPECT_EQ(node.Enroll(), line);

  node.UseTpm();
  EXPECT_TRUE(Contains(node.TryEnroll({}).err, "--replace"));
  const std::string in_tpm = node.Enroll({"--replace"});
  EXPECT_NE(in_tpm, line);
  EXPECT_EQ(ListDirectory(node.root_dir() + "/machine"), std::vector<std::string>{"key.pem"});
  node.tpm.Stop();
  const Outcome absent = node.TryEnroll({});
  EXPECT_EQ(absent.out, "");
  EXPECT_TRUE(Contains(absent.err, "cannot be reached"));
  Must(node.tpm.Start());
  EXPECT_EQ(node.Enroll(), in_tpm);

  SoftwareTpm wrong_tpm(Must(cluster::NewDirectory("tpm")));
  Must(wrong_tpm.Start());
  node.flags["key-store"] = wrong_tpm.key_store();
  const Outcome lost = node.TryEnroll({});
  EXPECT_TRUE(Contains(lost.err, "is lost"));
  EXPECT_NE(lost.out, in_tpm);
  node.flags["key-store"] = node.tpm.key_store();
  EXPECT_EQ(node.TryEnroll({}).out, in_tpm);
}

STORY(Machines, AnUnknownOneIsToldWhichLineToAddAndReturnsAfterTwoYears) {
  const Approver approver;
  Machine node("returner");
  node.UseTpm();
  const std::string line = node.Enroll();
  node.Start();
  const Csr csr = AwaitPendingCsr(node.name(), kClientSigner);
  node.AwaitWait("CsrPending");
  EXPECT_TRUE(Contains(node.Status(), Trimmed(line)));
  EXPECT_TRUE(Contains(approver.Explain(csr.name).out, Trimmed(line)));
  EXPECT_TRUE(Contains(AwaitEventAbout(csr), Trimmed(line)));

  approver.List(line);
  node.AwaitServing();
  EXPECT_EQ(approver.Explain(csr.name).code, 0);
  node.Stop();
  node.ExpireCertificate();
  node.Rejoin();
  EXPECT_GT(Leaf(node.client_file()).not_after, absl::Now());
  EXPECT_EQ(node.ClientCsrs().size(), 2);

  // A cleared TPM takes the machine key with it.
  node.Stop();
  Must(node.tpm.Clear());
  node.Start();
  node.AwaitWait("CsrPending");
  const std::string new_line = node.Enroll();
  EXPECT_NE(new_line, line);
  EXPECT_TRUE(Contains(node.Status(), Trimmed(new_line)));
  approver.List(line + new_line);
  node.AwaitServing();
}

STORY(Machines, AThiefWithTheTokenAndTheDiskGetsNothing) {
  const Approver approver;
  Machine victim("victim");
  victim.UseTpm();
  approver.List(victim.Enroll());
  victim.Join();
  victim.Stop();
  victim.tpm.Stop();
  const Csr genuine = victim.ClientCsrs().at(0);

  for (const std::string name : {"victim", "invented"}) {
    Machine thief("thief-as-" + name);
    thief.UseTpm();
    std::filesystem::copy(victim.root_dir() + "/machine", thief.directory() + "/machine");
    std::filesystem::create_directories(thief.root_dir());
    std::filesystem::rename(thief.directory() + "/machine", thief.root_dir() + "/machine");
    WriteFile(thief.client_file(), ReadFile(victim.client_file()));
    thief.flags["hostname-override"] = name;
    thief.Start();
    EXPECT_TRUE(Contains(AwaitEventAbout(AwaitPendingCsr(name, kClientSigner)), "Machine: "));
  }

  const std::string evidence = genuine.object["metadata"]["annotations"][kAnnotation].str();
  std::string request;
  ASSERT_TRUE(absl::Base64Unescape(genuine.object["spec"]["request"].str(), &request));
  const std::string own_request = sim::TestRequest{.common_name = victim.user()}.Pem();
  Delete(absl::StrCat(kCsrs, "/", genuine.name));
  for (const auto& [name, pem] :
       {std::pair(std::string("replay"), request), std::pair(genuine.name, own_request)}) {
    ASSERT_TRUE(FileAsThief(name, pem, evidence).ok());
    Await("a denial",
          [&] { return Csr{.object = Get(absl::StrCat(kCsrs, "/", name))}.Has("Denied"); });
  }
  for (const std::string name : {"victim", "invented"}) {
    for (const Csr& csr : Csrs(name, kClientSigner)) EXPECT_FALSE(csr.Has("Approved")) << csr.name;
  }
}

STORY(Machines, RenewalsNeedEvidenceSoDeletingALineEndsThem) {
  const Approver approver;
  Machine node("revoked");
  approver.List(node.Enroll());
  node.Join();
  EXPECT_EQ(Mooring({"rotate", "client", "--root-dir", node.root_dir()}).code, 0);

  approver.List("broken: [");
  Await("the bad list to be noticed", [&] { return approver.HasMetric("machines_stale 1"); });
  EXPECT_EQ(Mooring({"rotate", "client", "--root-dir", node.root_dir()}).code, 0);
  approver.List("");
  Await("the empty list to be read", [&] { return approver.HasMetric("machines_stale 0"); });
  const auto rotation =
      Must(Process::Start({{MooringPath(), "rotate", "client", "--root-dir", node.root_dir()}}));
  const Csr csr = AwaitPendingCsr(node.name(), kClientSigner);
  EXPECT_EQ(csr.object["spec"]["username"].str(), node.user());
  EXPECT_TRUE(Contains(AwaitEventAbout(csr), "is unknown"));
  EXPECT_TRUE(node.ClientCsrs().size() == 4 &&
              AwaitPendingCsr(node.name(), kClientSigner).name == csr.name);
}

STORY(Machines, AFactorysCaStandsInForTheList) {
  Machine node("factory-made");
  node.UseTpm();
  const auto openssl = [&](std::vector<std::string> args) {
    args.insert(args.begin(), "openssl");
    const Outcome outcome = Must(cluster::Run({.argv = args, .directory = node.directory()}));
    EXPECT_EQ(outcome.code, 0) << outcome.err;
  };
  openssl({"req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
           "-subj", "/CN=factory", "-keyout", "factory.key", "-out", "factory.crt"});
  WriteFile(node.directory() + "/machine.csr", node.Enroll({"--csr"}));
  openssl({"x509", "-req", "-in", "machine.csr", "-CA", "factory.crt", "-CAkey", "factory.key",
           "-days", "7300", "-out", "machine.crt"});
  EXPECT_TRUE(Contains(node.TryEnroll({"--certificate", node.directory() + "/factory.crt"}).err,
                       "not for this machine's key"));

  const Approver approver({"--machine-ca", node.directory() + "/factory.crt"});
  node.Start();
  EXPECT_TRUE(Contains(AwaitEventAbout(AwaitPendingCsr(node.name(), kClientSigner)), "Machine: "));
  node.Enroll({"--certificate", node.directory() + "/machine.crt"});
  node.AwaitServing();
}

// An approver that has only the format's description could check the same.
STORY(Evidence, IsAcceptedByTheStockApproverAndMatchesItsDescription) {
  Node node("stock-approved");
  Mooring({"enroll", "--root-dir", node.root_dir(), "--hostname-override", node.name()});
  node.Join();
  const Csr csr = node.ClientCsrs().at(0);
  WriteFile(node.directory() + "/csr.json", csr.object.Dump());
  constexpr char kScript[] = R"sh(set -e
      hash() { sha256sum | cut -d' ' -f1; }
      IFS=. read -r version time key signature <<<"$(jq -r '.metadata.annotations["mooring/machine-evidence"]' csr.json)"
      base64 -d <<<"$key" >key.der
      base64 -d <<<"$signature" >signature.der
      printf '%s\n' "mooring machine evidence $version" "$time" "$(jq '.spec.expirationSeconds // 0' csr.json)" \
        "$(jq -j .metadata.name csr.json | hash)" "$(jq -j .spec.signerName csr.json | hash)" \
        "$(jq -r .spec.request csr.json | base64 -d | hash)" |
        openssl dgst -sha256 -keyform DER -verify key.der -signature signature.der)sh";
  const Outcome checked =
      Must(cluster::Run({.argv = {"bash", "-c", kScript}, .directory = node.directory()}));
  EXPECT_EQ(checked.out, "Verified OK\n") << checked.err;
}

TEST(BackDoor, IsReportedWhenEveryBootstrapTokenIsAutoApproved) {
  const std::string binding =
      Must(TheCluster().Bind(cluster::kNodeClientRole, "Group", "system:bootstrappers"));
  {
    const Approver approver;
    Await("the warning", [&] { return approver.Logged("can become ANY node"); });
    EXPECT_TRUE(approver.HasMetric("back_door_open 1"));
  }
  Delete(binding);
  Await("the binding to go", [] {
    return Kubectl({"auth", "can-i", "create", "certificatesigningrequests",
                    "--subresource=nodeclient", "--as=x", "--as-group=system:bootstrappers"})
               .code != 0;
  });
  const Approver approver;
  EXPECT_TRUE(
      Consistently([&] { return approver.HasMetric("back_door_open 0"); }, absl::Seconds(1)));
  EXPECT_FALSE(approver.Logged("Cannot check"));
}

// The flood is newer than the machine's CSR and overflows the token's lane, which drops that CSR.
TEST(Flood, FromTheSharedTokenDoesNotHoldUpAMachineThatIsListedLater) {
  Machine node("flooded");
  const std::string line = node.Enroll();
  node.Start();
  const Csr csr = AwaitPendingCsr(node.name(), kClientSigner);
  const Approver approver;
  const std::string request = sim::TestRequest{.common_name = node.user()}.Pem();
  constexpr int kFlood = 300;
  for (int i = 0; i < kFlood; ++i)
    ASSERT_TRUE(
        FileAsThief(absl::StrCat("flood-", i), request, "v9." + std::string(8000, 'x')).ok());
  Await("the lane to overflow", [&] { return approver.Logged("Skipping a CSR"); });
  approver.List(line);
  node.AwaitServing();
  EXPECT_TRUE(Csr{.object = Get(absl::StrCat(kCsrs, "/", csr.name))}.Has("Approved"));
}

}  // namespace
}  // namespace mooring::e2e
