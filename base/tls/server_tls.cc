#include "base/tls/server_tls.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "openssl/err.h"

namespace mooring::base {
namespace {

// The default of 100 KiB would let each client make the server buffer and verify that much.
constexpr size_t kMaxClientChainBytes = size_t{32} << 10;

struct Curve {
  int id;
  const char* name;  // As BoringSSL spells it.
};

// The key exchanges that Go knows. Only recent versions of BoringSSL have a post-quantum one.
constexpr auto kCurves = std::to_array<Curve>({{4588, "X25519MLKEM768"},
                                               {4587, "SecP256r1MLKEM768"},
                                               {4589, "SecP384r1MLKEM1024"},
                                               {29, "X25519"},
                                               {23, "P-256"},
                                               {24, "P-384"},
                                               {25, "P-521"}});

absl::StatusOr<uint16_t> VersionNamed(const std::string& name) {
  if (name == "VersionTLS10") return TLS1_VERSION;
  if (name == "VersionTLS11") return TLS1_1_VERSION;
  if (name == "VersionTLS12" || name.empty()) return TLS1_2_VERSION;
  if (name == "VersionTLS13") return TLS1_3_VERSION;
  return absl::InvalidArgumentError(
      absl::StrCat("tlsMinVersion: ", Quoted(name), " is not VersionTLS12 or VersionTLS13"));
}

// Whether Go has a suite of that name that this server never uses: those without forward secrecy,
// and those with RC4, triple DES or CBC with SHA-256.
bool IsWeakGoSuite(absl::string_view name) {
  constexpr auto kWeak = std::to_array<absl::string_view>(
      {"TLS_RSA_WITH_RC4_128_SHA", "TLS_RSA_WITH_3DES_EDE_CBC_SHA", "TLS_RSA_WITH_AES_128_CBC_SHA",
       "TLS_RSA_WITH_AES_256_CBC_SHA", "TLS_RSA_WITH_AES_128_CBC_SHA256",
       "TLS_RSA_WITH_AES_128_GCM_SHA256", "TLS_RSA_WITH_AES_256_GCM_SHA384",
       "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA", "TLS_ECDHE_RSA_WITH_RC4_128_SHA",
       "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
       "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256"});
  return std::ranges::find(kWeak, name) != kWeak.end();
}

absl::Status UseCipherSuites(SSL_CTX* context, const std::vector<std::string>& names,
                             const Logger& log) {
  std::vector<std::string> usable;
  size_t unknown = 0;
  for (const std::string& name : names) {
    // The suites of TLS 1.3 are always enabled, as in Go.
    if (absl::StartsWith(name, "TLS_AES_") || absl::StartsWith(name, "TLS_CHACHA20_")) continue;
    // Go also accepts two older names that lack the suffix _SHA256.
    const std::string standard = absl::EndsWith(name, "_POLY1305") ? name + "_SHA256" : name;
    if (absl::StartsWith(name, "TLS_ECDHE_") && !IsWeakGoSuite(name) &&
        SSL_CTX_set_strict_cipher_list(context, standard.c_str()) == 1) {
      usable.push_back(standard);
      continue;
    }
    if (!IsWeakGoSuite(name)) ++unknown;
    log.Warning("Leaving out a cipher suite that is not supported", {{"suite", name}});
  }
  ERR_clear_error();
  if (unknown == names.size()) {
    return absl::InvalidArgumentError(absl::StrCat("tlsCipherSuites: ", Quoted(names.front()),
                                                   " is not a cipher suite; name one such as "
                                                   "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"));
  }
  if (usable.empty()) {
    log.Info("Serving only TLS 1.3, because tlsCipherSuites leaves no suite for TLS 1.2");
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  } else {
    SSL_CTX_set_strict_cipher_list(context, absl::StrJoin(usable, ":").c_str());
  }
  return absl::OkStatus();
}

absl::Status UseCurves(SSL_CTX* context, const std::vector<int>& ids, const Logger& log) {
  constexpr absl::string_view kChoices = "29 (X25519), 23 (P-256), 24 (P-384) or 25 (P-521)";
  for (const int id : ids) {
    if (std::ranges::find(kCurves, id, &Curve::id) == kCurves.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("tlsCurvePreferences: ", id, " is not a known curve; use ", kChoices));
    }
    if (std::ranges::count(ids, id) > 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("tlsCurvePreferences: ", id, " is listed twice"));
    }
  }
  std::vector<std::string> usable;
  for (const Curve& curve : kCurves) {
    if (!ids.empty() && std::ranges::find(ids, curve.id) == ids.end()) continue;
    if (SSL_CTX_set1_curves_list(context, curve.name) == 1) {
      usable.emplace_back(curve.name);
    } else if (!ids.empty()) {
      log.Warning("Leaving out a curve that this build's BoringSSL lacks", {{"curve", curve.name}});
    }
  }
  ERR_clear_error();
  if (usable.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "tlsCurvePreferences: this build's BoringSSL supports none of them; add ", kChoices));
  }
  SSL_CTX_set1_curves_list(context, absl::StrJoin(usable, ":").c_str());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bssl::UniquePtr<SSL_CTX>> NewServerContext(const ServerTlsSettings& settings,
                                                          const Logger& log) {
  MOORING_ASSIGN(const uint16_t version, VersionNamed(settings.min_version));
  bssl::UniquePtr<SSL_CTX> context(SSL_CTX_new(TLS_with_buffers_method()));
  SSL_CTX_set_min_proto_version(context.get(), version);
  SSL_CTX_set_strict_cipher_list(context.get(), "ECDHE+AESGCM:ECDHE+CHACHA20");
  if (!settings.cipher_suites.empty()) {
    MOORING_TRY(UseCipherSuites(context.get(), settings.cipher_suites, log));
  }
  MOORING_TRY(UseCurves(context.get(), settings.curves, log));
  SSL_CTX_set_max_cert_list(context.get(), kMaxClientChainBytes);
  AcceptSignaturesAsGoDoes(context.get());
  SSL_CTX_set_custom_verify(context.get(), SSL_VERIFY_PEER,
                            [](SSL*, uint8_t*) { return ssl_verify_ok; });
  // A resumed session would not show the client a rotated certificate.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return context;
}

}  // namespace mooring::base
