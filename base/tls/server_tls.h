#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/log/log.h"
#include "base/tls/tls.h"

namespace mooring::base {

// A server's context, from the kubelet's tlsMinVersion and tlsCipherSuites. It asks for a client
// certificate and accepts any, or none: judging it is for whoever handles the request.
absl::StatusOr<bssl::UniquePtr<SSL_CTX>> NewServerContext(
    const std::string& min_version, const std::vector<std::string>& cipher_suites,
    const Logger& log);

}  // namespace mooring::base
