#include "base/pki/trust_bundle.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/fs/memory_files.h"
#include "base/pki/testing/test_certificates.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

using sim::MakeCa;
using sim::MakeCertificate;
using sim::TestCertificate;
using Certificates = std::vector<TestCertificate>;

constexpr absl::Time kNow = absl::FromUnixSeconds(1'900'000'000);
constexpr absl::Time kYesterday = absl::FromUnixSeconds(1'900'000'000 - 86'400);

MATCHER(IsTrusted, "") { return arg.ok(); }
MATCHER_P(IsDistrusted, text, "") {
  return absl::IsPermissionDenied(arg) && arg.message().find(text) != std::string::npos;
}
MATCHER_P(IsOutOfDate, text, "") {
  return absl::IsOutOfRange(arg) && arg.message().find(text) != std::string::npos;
}

TestCertificate Leaf(const TestCertificate& issuer, const std::string& names = "DNS:api.test") {
  return MakeCertificate({"leaf", {{"subjectAltName", names}}}, &issuer);
}

absl::Status Verify(const Certificates& bundle, const Certificates& sent,
                    const std::string& name = "",
                    CertificateUsage usage = CertificateUsage::kServer) {
  std::string pem;
  for (const TestCertificate& anchor : bundle) pem += anchor.pem;
  std::vector<std::string> chain;
  for (const TestCertificate& certificate : sent) chain.push_back(certificate.der);
  const auto roots = TrustBundle::Parse(pem);
  if (!roots.ok()) return roots.status();
  return (*roots)->Verify(chain, {.usage = usage, .name = name, .now = kNow});
}

class Trust : public testing::Test {
 protected:
  const TestCertificate root = MakeCa({"root"});
};

TEST_F(Trust, AnExpiredCaBesideItsRenewalIsTrustedInEitherOrder) {
  const TestCertificate expired =
      MakeCa({.common_name = "root", .not_after = kYesterday, .key = root.key});
  EXPECT_THAT(Verify({expired, root}, {Leaf(root)}), IsTrusted());
  EXPECT_THAT(Verify({root, expired}, {Leaf(root)}), IsTrusted());
  EXPECT_THAT(Verify({root}, {Leaf(root), expired}), IsTrusted());
  EXPECT_THAT(Verify({expired}, {Leaf(root), root}), IsOutOfDate("CN=root\" expired at 2030-"));
}

TEST_F(Trust, CasWithOneNameAreToldApartByTheirKeys) {
  const TestCertificate namesake = MakeCa({"root"});
  EXPECT_THAT(Verify({namesake, root}, {Leaf(root)}), IsTrusted());
  EXPECT_THAT(Verify({namesake}, {Leaf(root), root}), IsDistrusted("unknown authority"));
}

TEST_F(Trust, ACrossSignedIntermediateLeadsToEitherRootInAnyOrder) {
  const TestCertificate other = MakeCa({"other"});
  const TestCertificate first = MakeCa({"issuing"}, &root);
  const TestCertificate second = MakeCa({.common_name = "issuing", .key = first.key}, &other);
  const TestCertificate lapsed =
      MakeCa({.common_name = "issuing", .not_after = kYesterday, .key = first.key}, &root);
  const Certificates intermediates = {first, second, lapsed};
  std::vector<int> order = {0, 1, 2};
  do {
    Certificates sent = {Leaf(first)};
    for (const int i : order) sent.push_back(intermediates[i]);
    EXPECT_THAT(Verify({root}, sent), IsTrusted());
    EXPECT_THAT(Verify({other}, sent), IsTrusted());
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Trust, ALongChainMayBeOutOfOrderAndCarryUnrelatedCertificates) {
  const TestCertificate top = MakeCa({"top"}, &root);
  const TestCertificate middle = MakeCa({"middle"}, &top);
  const TestCertificate bottom = MakeCa({"bottom"}, &middle);
  EXPECT_THAT(Verify({root}, {Leaf(bottom), middle, MakeCa({"middle"}), bottom, root, top}),
              IsTrusted());
}

TEST_F(Trust, AnyCertificateInTheBundleIsAnAnchor) {
  const TestCertificate intermediate = MakeCa({"issuing"}, &root);
  const TestCertificate leaf = Leaf(intermediate);
  EXPECT_THAT(Verify({intermediate}, {leaf}), IsTrusted());
  EXPECT_THAT(Verify({leaf}, {leaf}, "api.test"), IsTrusted());
  EXPECT_THAT(Verify({leaf}, {leaf}, "other.test"), IsDistrusted("not for other.test"));
  EXPECT_THAT(Verify({root}, {leaf}), IsDistrusted("unknown authority"));
}

TEST_F(Trust, OnlyACaMayIssue) {
  const TestCertificate leaf = Leaf(root);
  EXPECT_THAT(Verify({root}, {Leaf(leaf), leaf}), IsDistrusted("is not a CA"));
  EXPECT_THAT(Verify({leaf}, {Leaf(leaf)}), IsDistrusted("is not a CA"));
  const TestCertificate no_signing = MakeCa({"ca", {{"keyUsage", "digitalSignature"}}});
  EXPECT_THAT(Verify({no_signing}, {Leaf(no_signing)}), IsDistrusted("certificate signing"));
  const TestCertificate old = MakeCertificate({.common_name = "v1", .version_1 = true}, &root);
  EXPECT_THAT(Verify({old}, {Leaf(old)}), IsTrusted());
  EXPECT_THAT(Verify({root}, {Leaf(old), old}), IsDistrusted("is not a CA"));
}

TEST_F(Trust, APathLengthLimitsTheIntermediatesBelow) {
  const TestCertificate top = MakeCertificate({"top", {{"basicConstraints", "CA:TRUE,pathlen:1"}}});
  const TestCertificate middle = MakeCa({"middle"}, &top);
  const TestCertificate bottom = MakeCa({"bottom"}, &middle);
  EXPECT_THAT(Verify({top}, {Leaf(middle), middle}), IsTrusted());
  EXPECT_THAT(Verify({top}, {Leaf(bottom), bottom, middle}), IsDistrusted("path length"));
}

TEST_F(Trust, ExtendedKeyUsagesNest) {
  const TestCertificate clients = MakeCa({"clients", {{"extendedKeyUsage", "clientAuth"}}}, &root);
  const TestCertificate both =
      MakeCertificate({"leaf", {{"extendedKeyUsage", "clientAuth,serverAuth"}}}, &clients);
  EXPECT_THAT(Verify({root}, {both, clients}, "", CertificateUsage::kClient), IsTrusted());
  EXPECT_THAT(Verify({root}, {both, clients}), IsDistrusted("without server authentication"));
  EXPECT_THAT(Verify({clients}, {both}), IsDistrusted("without server authentication"));
  const auto with = [&](const char* usage) {
    return Verify({root}, {MakeCertificate({"leaf", {{"extendedKeyUsage", usage}}}, &root)}, "",
                  CertificateUsage::kClient);
  };
  EXPECT_THAT(with("anyExtendedKeyUsage"), IsTrusted());
  EXPECT_THAT(with("serverAuth"), IsDistrusted("without client authentication"));
  EXPECT_THAT(with("1.2.3.4"), IsDistrusted("without client authentication"));
}

TEST_F(Trust, NameConstraintsAreEnforcedOnRootsAndIntermediates) {
  const struct {
    const char* constraints;
    const char* names;
    const char* fault;  // Null if the chain is trusted.
  } cases[] = {
      {"permitted;IP:10.0.0.0/255.0.0.0", "IP:10.1.2.3,DNS:any.test", nullptr},
      {"permitted;IP:10.0.0.0/255.0.0.0", "IP:10.1.2.3,IP:11.0.0.1", "do not permit 11.0.0.1"},
      {"permitted;IP:10.0.0.0/255.0.0.0", "IP:fd00::1", "do not permit fd00::1"},
      {"permitted;IP:fd00::/ffff::", "IP:fd00::1", nullptr},
      {"permitted;IP:10.0.0.0/255.0.0.0,excluded;IP:10.9.0.0/255.255.128.0", "IP:10.9.127.1",
       "exclude 10.9.127.1"},
      {"excluded;IP:10.9.0.0/255.255.128.0", "IP:10.9.128.1", nullptr},
      {"permitted;DNS:corp.test", "DNS:corp.test,DNS:a.b.CORP.test,DNS:*.corp.test", nullptr},
      {"permitted;DNS:corp.test", "DNS:notcorp.test", "do not permit notcorp.test"},
      {"permitted;DNS:.corp.test", "DNS:a.corp.test", nullptr},
      {"permitted;DNS:.corp.test", "DNS:corp.test", "do not permit"},
      {"excluded;DNS:db.corp.test", "DNS:x.db.corp.test", "exclude"},
      {"excluded;DNS:db.corp.test", "DNS:*.corp.test", "exclude"},
      {"excluded;DNS:db.corp.test", "DNS:db.corp.test.", "cannot be applied"},
      {"permitted;email:corp.test", "email:a@corp.test", nullptr},
      {"permitted;email:corp.test", "email:a@other.test", "do not permit"},
      {"permitted;email:a@corp.test", "email:a@CORP.test", nullptr},
      {"permitted;email:a@corp.test", "email:A@corp.test", "do not permit"},
      {"excluded;email:a@corp.test", "email:\"a\"@corp.test", "exclude"},
      {"excluded;email:corp.test", "email:nobody", "cannot be applied"},
      {"permitted;URI:corp.test", "URI:spiffe://user@a.corp.test:443/x", nullptr},
      {"permitted;URI:corp.test", "URI:spiffe://other.test/@corp.test", "do not permit"},
      {"excluded;URI:corp.test", "URI:https://10.0.0.1/", "cannot be applied"},
      {"excluded;URI:corp.test", "URI:urn:uuid:1", "cannot be applied"},
      {"permitted;DNS:corp.test", "URI:urn:uuid:1", nullptr},
  };
  for (const auto& [constraints, names, fault] : cases) {
    for (const std::string critical : {"", "critical,"}) {
      SCOPED_TRACE(absl::StrCat(critical, constraints, " on ", names));
      const TestCertificate ca =
          MakeCa({"ca", {{"nameConstraints", critical + constraints}}}, &root);
      for (const absl::Status& status :
           {Verify({ca}, {Leaf(ca, names)}), Verify({root}, {Leaf(ca, names), ca})}) {
        if (fault == nullptr) {
          EXPECT_THAT(status, IsTrusted());
        } else {
          EXPECT_THAT(status, IsDistrusted(fault));
        }
      }
    }
  }
}

TEST_F(Trust, ConstraintsApplyToTheNamesOfIntermediates) {
  const TestCertificate top = MakeCa({"top", {{"nameConstraints", "permitted;DNS:api.test"}}});
  const TestCertificate middle = MakeCa({"middle", {{"subjectAltName", "DNS:other.test"}}}, &top);
  EXPECT_THAT(Verify({top}, {Leaf(middle), middle}), IsDistrusted("do not permit other.test"));
}

TEST_F(Trust, AMalformedConstraintMakesItsCaUnusable) {
  const TestCertificate ca =
      MakeCa({"ca", {{"nameConstraints", "excluded;IP:10.0.0.0/255.0.255.0"}}}, &root);
  EXPECT_THAT(Verify({root}, {Leaf(ca), ca}), IsDistrusted("Name Constraints is repeated or dam"));
  EXPECT_FALSE(TrustBundle::Parse(ca.pem).ok());
}

TEST_F(Trust, ACriticalExtensionThatCannotBeEnforcedIsRefused) {
  const auto with = [&](const char* name, const char* value) {
    const TestCertificate ca = MakeCa({"ca", {{name, value}}});
    return Verify({ca}, {Leaf(ca)});
  };
  EXPECT_THAT(with("1.2.3.4", "DER:05:00"), IsTrusted());
  EXPECT_THAT(with("1.2.3.4", "critical,DER:05:00"), IsDistrusted("not supported: 1.2.3.4"));
  EXPECT_THAT(with("nameConstraints", "critical,permitted;RID:1.2.3"), IsDistrusted("Name Const"));
  EXPECT_THAT(
      Verify({root}, {MakeCertificate({"leaf", {{"1.2.3.4", "critical,DER:05:00"}}}, &root)}),
      IsDistrusted("not supported"));
}

TEST_F(Trust, Sha1IsRefusedExceptInAnAnchorsOwnSignature) {
  const TestCertificate old = MakeCa({.common_name = "old", .sha1 = true});
  EXPECT_THAT(Verify({old}, {Leaf(old)}), IsTrusted());
  EXPECT_THAT(Verify({root}, {MakeCertificate({.common_name = "leaf", .sha1 = true}, &root)}),
              IsDistrusted("SHA-1"));
}

TEST_F(Trust, HostsMatchAsInGo) {
  const struct {
    const char* names;
    const char* host;
    bool matches;
  } cases[] = {
      {"DNS:api.test", "API.test", true},
      {"DNS:api.test", "api.test.", true},
      {"DNS:api.test.", "api.test", false},
      {"DNS:api.test.", "api.test.", true},
      {"DNS:*.test", "api.test.", true},
      {"DNS:*.test", "a.b.test", false},
      {"DNS:*.test", "test", false},
      {"DNS:*.test", ".test", false},
      {"DNS:a*.test", "api.test", false},
      {"DNS:a.*.test", "a.b.test", false},
      {"DNS:*", "api", false},
      {"DNS:a_b.test", "a_b.test", true},
      {"IP:10.0.0.1", "10.0.0.1", true},
      {"IP:10.0.0.1", "::ffff:10.0.0.1", true},
      {"IP:fd00::1", "[fd00:0::1]", true},
      {"DNS:10.0.0.1", "10.0.0.1", false},
      {"email:a@api.test", "api.test", false},
      {"DNS:api.test", "leaf", false},
  };
  for (const auto& [names, host, matches] : cases) {
    EXPECT_EQ(Verify({root}, {Leaf(root, names)}, host).ok(), matches) << names << " for " << host;
  }
}

TEST_F(Trust, DatesAreBlamedOnlyWhenTheyAreTheOnlyFault) {
  const sim::TestCertificateSpec spec = {.common_name = "leaf",
                                         .extensions = {{"subjectAltName", "DNS:api.test"}},
                                         .not_before = kNow + absl::Seconds(1)};
  const TestCertificate early = MakeCertificate(spec, &root);
  EXPECT_THAT(Verify({root}, {early}, "api.test"), IsOutOfDate("is not valid before"));
  EXPECT_THAT(Verify({root}, {early}, "other.test"), IsDistrusted("valid for api.test"));
  EXPECT_THAT(Verify({MakeCa({.common_name = "root", .not_after = kYesterday})}, {early}),
              IsDistrusted("unknown authority"));
}

TEST_F(Trust, HostileChainsMeetALimit) {
  Certificates sent;
  for (int i = 0; i < 30; ++i) {
    sent.push_back(MakeCa({.common_name = "root",
                           .extensions = {{"subjectAltName", absl::StrCat("DNS:", i)}},
                           .key = root.key}));
  }
  sent.insert(sent.begin(), Leaf(root));
  const TestCertificate for_clients = MakeCa(
      {.common_name = "root", .extensions = {{"extendedKeyUsage", "clientAuth"}}, .key = root.key});
  EXPECT_THAT(Verify({for_clients}, sent), IsDistrusted("too many possible paths"));
  // A stranger's certificates are not searched at all.
  EXPECT_THAT(Verify({MakeCa({"other"})}, sent), IsDistrusted("unknown authority"));

  std::string constraints = "excluded;DNS:x";
  std::string names = "DNS:y";
  for (int i = 0; i < 510; ++i) {
    absl::StrAppend(&constraints, ",excluded;DNS:x", i);
    absl::StrAppend(&names, ",DNS:y", i);
  }
  const TestCertificate ca = MakeCa({"ca", {{"nameConstraints", constraints}}});
  EXPECT_THAT(Verify({ca}, {Leaf(ca, names)}), IsDistrusted("too many name constraints"));
  EXPECT_THAT(Verify({root}, {}), IsDistrusted("no certificate"));
  EXPECT_THAT(Verify({root}, {Leaf(root), {.der = "junk"}}), IsDistrusted("certificate 2"));
}

TEST_F(Trust, ADamagedCertificateDoesNotSpoilTheBundle) {
  const TestCertificate damaged = {.pem = root.pem.substr(0, 100)};
  EXPECT_THAT(Verify({damaged, root}, {Leaf(root)}), IsTrusted());
  EXPECT_THAT(TrustBundle::Parse(damaged.pem).status().message(), testing::HasSubstr("damaged"));
  EXPECT_FALSE(TrustBundle::Parse("").ok());
}

TEST_F(Trust, TheSystemsRootsComeFromAFileAndADirectory) {
  unsetenv("SSL_CERT_FILE");  // NOLINT(concurrency-mt-unsafe): there is one thread.
  unsetenv("SSL_CERT_DIR");   // NOLINT(concurrency-mt-unsafe)
  MemoryFiles files;
  EXPECT_TRUE(absl::IsNotFound(TrustBundle::System(files).status()));
  const TestCertificate local = MakeCa({"local"});
  ASSERT_TRUE(files.MakeDirectories("/etc/ssl/certs", 0755).ok());
  ASSERT_TRUE(files.Write("/etc/ssl/cert.pem", root.pem, 0644).ok());
  ASSERT_TRUE(files.Write("/etc/ssl/certs/local.pem", local.pem, 0644).ok());
  const auto roots = TrustBundle::System(files);
  ASSERT_TRUE(roots.ok());
  EXPECT_THAT((*roots)->Verify({Leaf(root).der}, {.now = kNow}), IsTrusted());
  EXPECT_THAT((*roots)->Verify({Leaf(local).der}, {.now = kNow}), IsTrusted());
}

}  // namespace
}  // namespace mooring::base
