#include "base/pki/x509.h"

#include <memory>
#include <string>

#include "base/pki/pem.h"
#include "base/pki/testing/test_certificates.h"
#include "base/pki/testing/test_requests.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

using testing::HasSubstr;

Names NodeNames() {
  return {.common_name = "system:node:" + std::string(100, 'n'),
          .organizations = {"system:nodes"},
          .dns_names = {"node.test"},
          .ip_addresses = {"10.0.0.1", "fd00::1"}};
}

TEST(X509, RequestsAndCertificatesKeepTheirContentWithEveryKindOfKey) {
  for (const auto kind : {sim::TestKey::kP256, sim::TestKey::kRsa2048, sim::TestKey::kEd25519}) {
    const auto key = LoadKey(sim::NewKeyPem(kind)).value();
    const CertificateRequest request =
        ParseCertificateRequest(MakeCertificateRequest(NodeNames(), *key).value()).value();
    EXPECT_EQ(request.names, NodeNames());
    EXPECT_EQ(request.key_type, key->type());
    EXPECT_TRUE(request.signature_valid);

    const CertificateSpec spec{.names = NodeNames(),
                               .public_key = request.public_key,
                               .not_before = absl::FromUnixSeconds(1'000'000'000),
                               .not_after = absl::FromUnixSeconds(3'000'000'000),
                               .server_auth = true};
    const auto pair = LoadKeyPair(SignCertificate(spec, *key, nullptr).value(), key->StoredForm());
    ASSERT_TRUE(pair.ok()) << pair.status();
    const Certificate& leaf = (*pair)->leaf();
    EXPECT_EQ(leaf.names, NodeNames());
    EXPECT_EQ(leaf.not_before, spec.not_before);
    EXPECT_EQ(leaf.not_after, spec.not_after);
    EXPECT_TRUE(leaf.self_signed && leaf.server_auth && !leaf.client_auth && !leaf.is_ca);
  }
}

TEST(X509, ABundleKeepsItsOrderAmongOtherText) {
  const sim::TestCertificate ca = sim::MakeCa({"ca"});
  const sim::TestCertificate leaf = sim::MakeCertificate({"leaf"}, &ca);
  const auto chain =
      ParseCertificates("\xef\xbb\xbf" + leaf.pem + "# note\n" + leaf.key->StoredForm() + ca.pem);
  ASSERT_TRUE(chain.ok());
  EXPECT_EQ(ToPem(*chain), leaf.pem + ca.pem);
  EXPECT_TRUE(IsSignedBy(chain->front(), chain->back()));
  EXPECT_FALSE(IsSignedBy(chain->back(), chain->front()));
}

TEST(X509, ErrorsSayWhatIsWrongWithAPair) {
  const sim::TestCertificate one = sim::MakeCertificate({"one"});
  const std::string key = one.key->StoredForm();
  const struct {
    std::string chain;
    std::string key;
    const char* error;
  } cases[] = {{"", key, "no certificate"},
               {one.pem + one.pem.substr(0, 200), key, "certificate 2: it is damaged or cut short"},
               {EncodePem("CERTIFICATE", one.der + "x"), key, "damaged"},
               {one.pem, "", "no private key"},
               {one.pem, key.substr(0, 80), "damaged or cut short"},
               {one.pem, EncodePem("ENCRYPTED PRIVATE KEY", "x"), "encrypted"},
               {one.pem, sim::NewKeyPem(sim::TestKey::kP256), "does not match"}};
  for (const auto& [chain, its_key, error] : cases)
    EXPECT_THAT(std::string(LoadKeyPair(chain, its_key).status().message()), HasSubstr(error));
}

TEST(X509, ARequestShowsWhatAnApproverMustRefuse) {
  const std::string pem = sim::TestRequest{.common_name = "a",
                                           .sans = {"email:a@b.test", "uri:spiffe://b"},
                                           .organizational_unit = "extra",
                                           .ca = true,
                                           .forged = true}
                              .Pem();
  const CertificateRequest request = ParseCertificateRequest(pem).value();
  EXPECT_TRUE(request.requests_ca && request.other_subject_fields && !request.signature_valid);
  EXPECT_THAT(request.emails, testing::ElementsAre("a@b.test"));
  EXPECT_THAT(request.uris, testing::ElementsAre("spiffe://b"));
  EXPECT_FALSE(ParseCertificateRequest(pem + pem).ok());
}

}  // namespace
}  // namespace mooring::base
