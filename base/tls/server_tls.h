#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/log/log.h"
#include "base/tls/tls.h"

namespace mooring::base {

// The TLS settings of a KubeletConfiguration. An empty field selects the default.
struct ServerTlsSettings {
  std::string min_version;                 // tlsMinVersion, such as "VersionTLS13".
  std::vector<std::string> cipher_suites;  // tlsCipherSuites, by Go's names. For TLS 1.2 only.
  std::vector<int> curves;                 // tlsCurvePreferences, by IANA number, in any order.
};

// Makes a server's context. It asks for a client certificate and accepts any, or none, so whoever
// handles the request must verify it. A suite or curve that BoringSSL lacks is left out with a
// warning; the context never allows one that the settings exclude.
absl::StatusOr<bssl::UniquePtr<SSL_CTX>> NewServerContext(const ServerTlsSettings& settings,
                                                          const Logger& log);

}  // namespace mooring::base
