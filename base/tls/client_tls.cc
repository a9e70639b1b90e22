#include "base/tls/client_tls.h"

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/net/ip.h"
#include "base/pki/boringssl.h"
#include "base/tls/tls.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "openssl/err.h"
#include "openssl/pool.h"

namespace mooring::base {
namespace {

// What a connection needs to verify its server, and the result.
struct Verification {
  std::shared_ptr<const TrustBundle> roots;
  VerifyOptions options;
  absl::Status result;
};

int VerificationIndex() {
  static const int kIndex = SSL_get_ex_new_index(
      0, nullptr, nullptr, nullptr, [](void*, void* state, CRYPTO_EX_DATA*, int, auto, void*) {
        delete static_cast<Verification*>(state);
      });
  return kIndex;
}

// Null if the connection does not verify its server.
Verification* VerificationOf(const SSL* ssl) {
  return static_cast<Verification*>(SSL_get_ex_data(ssl, VerificationIndex()));
}

ssl_verify_result_t VerifyServer(SSL* ssl, uint8_t* alert) {
  Verification* state = VerificationOf(ssl);
  if (state == nullptr) return ssl_verify_ok;
  state->result = state->roots->Verify(PeerChain(ssl), state->options);
  *alert = SSL_AD_BAD_CERTIFICATE;
  return state->result.ok() ? ssl_verify_ok : ssl_verify_invalid;
}

// All connections share one context, which holds only settings that never change.
SSL_CTX* ClientContext() {
  static SSL_CTX* const kContext = [] {
    SSL_CTX* context = SSL_CTX_new(TLS_with_buffers_method());
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    AcceptSignaturesAsGoDoes(context);
    SSL_CTX_set_custom_verify(context, SSL_VERIFY_PEER, VerifyServer);
    // Connections to one server then share one copy of its certificates.
    SSL_CTX_set0_buffer_pool(context, CRYPTO_BUFFER_POOL_new());
    return context;
  }();
  return kContext;
}

// Server Name Indication carries no IP address and no trailing dot.
bool IndicateServerName(SSL* ssl, const std::string& name) {
  if (IpAddress::Parse(name)) return true;
  return IsVisibleAscii(name) &&
         SSL_set_tlsext_host_name(ssl, std::string(absl::StripSuffix(name, ".")).c_str()) == 1;
}

}  // namespace

absl::StatusOr<bssl::UniquePtr<SSL>> NewTlsClient(const TlsClientOptions& options) {
  if (options.verify && !options.roots)
    return absl::PermissionDeniedError("there is no CA to verify the server with");
  bssl::UniquePtr<SSL> ssl(SSL_new(ClientContext()));
  if (!ssl) return absl::InternalError(absl::StrCat("cannot set up TLS: ", TlsError()));
  SSL_set_connect_state(ssl.get());
  SSL_set_shed_handshake_config(ssl.get(), 1);
  if (!IndicateServerName(ssl.get(), options.server_name)) {
    ERR_clear_error();
    return absl::PermissionDeniedError(
        absl::StrCat("no certificate can name ", Quoted(options.server_name)));
  }
  if (options.verify) {
    SSL_set_ex_data(ssl.get(), VerificationIndex(),
                    new Verification{.roots = options.roots,
                                     .options = {.name = options.server_name, .now = options.now}});
  }
  std::string protocols;
  for (const std::string& protocol : options.alpn)
    protocols += static_cast<char>(protocol.size()) + protocol;
  SSL_set_alpn_protos(ssl.get(), Bytes(protocols), protocols.size());
  if (options.pair) MOORING_TRY(UseKeyPair(ssl.get(), options.pair));
  if (options.pair_comes_later) SSL_set_cert_cb(ssl.get(), [](SSL*, void*) { return -1; }, nullptr);
  return ssl;
}

absl::Status SupplyClientPair(SSL* ssl, std::shared_ptr<const KeyPair> pair) {
  SSL_set_cert_cb(ssl, nullptr, nullptr);
  return pair ? UseKeyPair(ssl, std::move(pair)) : absl::OkStatus();
}

absl::Status ServerCertificateError(const SSL* ssl) {
  const Verification* state = VerificationOf(ssl);
  if (state == nullptr || state->result.ok()) return absl::OkStatus();
  return Within("its certificate is not trusted for " + state->options.name, state->result);
}

}  // namespace mooring::base
