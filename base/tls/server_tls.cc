#include "base/tls/server_tls.h"

#include <cstdint>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/util/try.h"
#include "openssl/err.h"

namespace mooring::base {
namespace {

absl::StatusOr<uint16_t> VersionNamed(const std::string& name) {
  if (name == "VersionTLS10") return TLS1_VERSION;
  if (name == "VersionTLS11") return TLS1_1_VERSION;
  if (name == "VersionTLS12" || name.empty()) return TLS1_2_VERSION;
  if (name == "VersionTLS13") return TLS1_3_VERSION;
  return absl::InvalidArgumentError(
      absl::StrCat("tlsMinVersion: \"", name, "\" is not VersionTLS12 or VersionTLS13"));
}

absl::Status UseCipherSuites(SSL_CTX* context, const std::vector<std::string>& names,
                             const Logger& log) {
  std::vector<std::string> usable;
  bool names_tls_1_3 = false;
  for (const std::string& name : names) {
    // Go keeps two names from before the standard gave them their last part.
    const std::string standard = absl::EndsWith(name, "_POLY1305") ? name + "_SHA256" : name;
    if (absl::StartsWith(name, "TLS_AES_") || absl::StartsWith(name, "TLS_CHACHA20_")) {
      names_tls_1_3 = true;  // Its suites are always on, as in Go.
    } else if (absl::StartsWith(name, "TLS_ECDHE_") &&
               SSL_CTX_set_strict_cipher_list(context, standard.c_str()) == 1) {
      usable.push_back(standard);
    } else {
      log.Warning("Leaving out a cipher suite that is not supported", {{"suite", name}});
    }
  }
  ERR_clear_error();
  if (!usable.empty()) {
    SSL_CTX_set_strict_cipher_list(context, absl::StrJoin(usable, ":").c_str());
  } else if (names_tls_1_3) {
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  } else {
    return absl::InvalidArgumentError(
        "tlsCipherSuites: none is supported; name one such as "
        "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bssl::UniquePtr<SSL_CTX>> NewServerContext(
    const std::string& min_version, const std::vector<std::string>& cipher_suites,
    const Logger& log) {
  MOORING_ASSIGN(const uint16_t version, VersionNamed(min_version));
  bssl::UniquePtr<SSL_CTX> context(SSL_CTX_new(TLS_with_buffers_method()));
  SSL_CTX_set_min_proto_version(context.get(), version);
  SSL_CTX_set_strict_cipher_list(context.get(), "ECDHE+AESGCM:ECDHE+CHACHA20");
  if (!cipher_suites.empty()) MOORING_TRY(UseCipherSuites(context.get(), cipher_suites, log));
  AcceptSignaturesAsGoDoes(context.get());
  SSL_CTX_set_custom_verify(context.get(), SSL_VERIFY_PEER,
                            [](SSL*, uint8_t*) { return ssl_verify_ok; });
  // A resumed session would not show the client a rotated certificate.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return context;
}

}  // namespace mooring::base
