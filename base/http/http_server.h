#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/log/log.h"
#include "base/pki/x509.h"
#include "mooring/http.h"

namespace mooring::base {

// An HTTP/1.1 server on threads of its own, with limits on headers, connections and idle time.
// Safe on any thread. Destroying it closes every connection and waits for the handlers.
class HttpServer {
 public:
  struct Options {
    std::string address;
    int port = 0;  // 0: any free port.
    bool tls = false;
    std::string tls_min_version;
    std::vector<std::string> tls_cipher_suites;
    Logger log;
    // With this many, a new client takes the place of the one that has gone longest without a
    // request in hand. If all are being served, it is turned away.
    size_t max_connections = 256;
    absl::Duration request_timeout = absl::Seconds(10);  // For a handshake, and a whole request.
    absl::Duration idle_timeout = absl::Seconds(90);     // Between requests.
  };

  // `peer` is the client's chain in DER, leaf first. It has proved its key, and nothing more.
  using Handler = std::function<void(HttpExchange&, const std::vector<std::string>& peer)>;

  // Binds and listens. Clients wait until Serve.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Listen(const Options& options);
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
  virtual void Serve(Handler handler) = 0;
  // For new connections. Handshakes fail while it is null.
  virtual void SetCertificate(std::shared_ptr<const KeyPair> pair) = 0;
};

}  // namespace mooring::base
