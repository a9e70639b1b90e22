#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/pki/x509.h"

namespace mooring::base {

struct HttpGetOptions {
  struct Tls {
    std::string ca_pem;       // Empty means the system's roots.
    std::string server_name;  // The name or IP that the server's certificate must have.
    bool skip_verify = false;
    std::shared_ptr<const KeyPair> pair;
    std::string token;
  };

  std::string address;  // An IP address.
  int port = 0;
  std::string target;
  std::optional<Tls> tls;
  absl::Duration timeout;  // From connecting to the end of the reply.
};

struct HttpReply {
  int status = 0;
  std::string body;
};

// Makes one HTTP/1.1 request on a new connection, and blocks. A body over 64 MiB is an error.
absl::StatusOr<HttpReply> HttpGet(const HttpGetOptions& options);

}  // namespace mooring::base
