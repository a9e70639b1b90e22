#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "base/pki/testing/test_certificates.h"
#include "base/tls/server_tls.h"
#include "gtest/gtest.h"
#include "openssl/bio.h"
#include "openssl/err.h"

namespace mooring::base {
namespace {

constexpr char kAes128[] = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
constexpr char kAes256[] = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384";
constexpr char kCbc[] = "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA";

struct Offer {
  uint16_t max_version = TLS1_3_VERSION;
  const char* suites = "ALL";
  const char* curves = "X25519:P-256:P-384:P-521";
};

struct Agreed {
  int version = 0;
  std::string suite;
  int curve = 0;
};

// Runs a handshake in memory. Every field of the result is empty if it fails.
Agreed Handshake(const ServerTlsSettings& settings, const Offer& offer) {
  const sim::TestCertificate certificate = sim::MakeCertificate({.common_name = "node"});
  const bssl::UniquePtr<SSL> server(SSL_new(NewServerContext(settings, {}).value().get()));
  EXPECT_TRUE(
      UseKeyPair(server.get(), *LoadKeyPair(certificate.pem, certificate.key->StoredForm())).ok());
  const bssl::UniquePtr<SSL_CTX> context(SSL_CTX_new(TLS_method()));
  const bssl::UniquePtr<SSL> client(SSL_new(context.get()));
  EXPECT_TRUE(SSL_set_min_proto_version(client.get(), TLS1_VERSION) &&
              SSL_set_max_proto_version(client.get(), offer.max_version) &&
              SSL_set_strict_cipher_list(client.get(), offer.suites) &&
              SSL_set1_curves_list(client.get(), offer.curves));
  BIO* client_end = nullptr;
  BIO* server_end = nullptr;
  BIO_new_bio_pair(&client_end, 0, &server_end, 0);
  SSL_set_bio(client.get(), client_end, client_end);
  SSL_set_bio(server.get(), server_end, server_end);
  for (int flight = 0; flight < 5; ++flight) {
    const bool connected = SSL_connect(client.get()) == 1;
    if (SSL_accept(server.get()) != 1 || !connected) continue;
    return {SSL_version(client.get()),
            SSL_CIPHER_standard_name(SSL_get_current_cipher(client.get())),
            SSL_get_curve_id(client.get())};
  }
  ERR_clear_error();
  return {};
}

TEST(ServerTls, TheMinimumVersionHolds) {
  EXPECT_EQ(Handshake({}, {}).version, TLS1_3_VERSION);
  EXPECT_EQ(Handshake({}, {TLS1_2_VERSION}).version, TLS1_2_VERSION);
  EXPECT_EQ(Handshake({.cipher_suites = {kCbc}}, {TLS1_1_VERSION}).version, 0);
  EXPECT_EQ(Handshake({"VersionTLS11", {kCbc}}, {TLS1_1_VERSION}).version, TLS1_1_VERSION);
  EXPECT_EQ(Handshake({"VersionTLS13"}, {TLS1_2_VERSION}).version, 0);
  EXPECT_EQ(Handshake({"VersionTLS13"}, {}).version, TLS1_3_VERSION);
}

TEST(ServerTls, OnlyTheListedSuitesServeTls12) {
  EXPECT_EQ(Handshake({}, {TLS1_2_VERSION, kCbc}).suite, "");
  EXPECT_EQ(Handshake({.cipher_suites = {kAes256}}, {TLS1_2_VERSION}).suite, kAes256);
  EXPECT_EQ(Handshake({.cipher_suites = {kAes256}}, {TLS1_2_VERSION, kAes128}).suite, "");
  EXPECT_EQ(Handshake({.cipher_suites = {kAes256}}, {}).version, TLS1_3_VERSION);
  EXPECT_EQ(
      Handshake({.cipher_suites = {"TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305"}}, {TLS1_2_VERSION})
          .suite,
      "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256");
}

TEST(ServerTls, AListWithNoUsableTls12SuiteLeavesTls13) {
  for (const char* suite : {"TLS_AES_128_GCM_SHA256", "TLS_RSA_WITH_AES_128_GCM_SHA256",
                            "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA"}) {
    EXPECT_EQ(Handshake({.cipher_suites = {suite}}, {TLS1_2_VERSION}).version, 0) << suite;
    EXPECT_EQ(Handshake({.cipher_suites = {suite}}, {}).version, TLS1_3_VERSION) << suite;
  }
}

TEST(ServerTls, OnlyTheListedCurvesAreUsed) {
  for (const uint16_t version : {TLS1_2_VERSION, TLS1_3_VERSION}) {
    EXPECT_EQ(Handshake({}, {version}).curve, 29);
    EXPECT_EQ(Handshake({.curves = {24}}, {version}).curve, 24);
    EXPECT_EQ(Handshake({.curves = {4588, 25}}, {version}).curve, 25);
    EXPECT_EQ(Handshake({.curves = {24}}, {version, "ALL", "X25519:P-256"}).curve, 0);
  }
}

TEST(ServerTls, ABadSettingIsNamed) {
  const struct {
    ServerTlsSettings settings;
    const char* message;
  } cases[] = {
      {{.min_version = "1.3"}, "tlsMinVersion: \"1.3\""},
      {{.cipher_suites = {"AES"}}, "tlsCipherSuites: \"AES\""},
      {{.curves = {23, 21}}, "tlsCurvePreferences: 21 is not a known curve"},
      {{.curves = {23, 23}}, "tlsCurvePreferences: 23 is listed twice"},
      {{.curves = {4589}}, "tlsCurvePreferences: this build's BoringSSL supports none"},
  };
  for (const auto& one : cases) {
    const absl::Status status = NewServerContext(one.settings, {}).status();
    EXPECT_TRUE(absl::StartsWith(status.message(), one.message)) << status;
  }
}

}  // namespace
}  // namespace mooring::base
