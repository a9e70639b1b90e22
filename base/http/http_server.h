#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/event/real_loop.h"
#include "base/log/log.h"
#include "base/pki/x509.h"
#include "base/tls/tls.h"
#include "mooring/http.h"

namespace mooring::base {

// The client at the other end of a connection.
struct Peer {
  std::string address;
  // Its certificates in DER, leaf first. It has proved that it has the leaf's key, and no more.
  std::vector<std::string> chain;
};

// A request that has been read and not yet answered. It occupies no thread. It may be passed from
// thread to thread, and may outlive the server. Answer it with one call of Respond or RunHandler;
// if it is destroyed first, the client gets a 503.
class PendingRequest {
 public:
  virtual ~PendingRequest() = default;

  virtual HttpRequest& request() = 0;
  virtual const Peer& peer() const = 0;

  // Sets what the server's thread calls if the connection closes before the answer is given.
  // Only Callbacks::route may call this.
  virtual void OnAbandoned(std::function<void()> abandoned) = 0;
  // Says which of the server's two limits the connection counts against from now on.
  virtual void SetAuthenticated(bool authenticated) = 0;

  // Returns at once. The server sends `body` without copying it, so many responses can share one.
  virtual void Respond(int status, absl::string_view content_type,
                       std::shared_ptr<const std::string> body) = 0;
  void Respond(int status, absl::string_view content_type, std::string body) {
    Respond(status, content_type, std::make_shared<const std::string>(std::move(body)));
  }
  // Runs `handler` on the calling thread, and lends it the connection until it returns.
  virtual void RunHandler(const HttpHandler& handler) = 0;
};

// An HTTP/1.1 server. Its one thread accepts connections, does the TLS handshakes, reads requests
// and sends responses, so a client that is idle or slow costs no thread.
//
// Authenticated and unauthenticated connections have separate limits, so neither kind can displace
// the other. eviction.h says which connection is closed when a limit is reached.
//
// Safe on any thread. Destroying it closes every connection, and no callback follows. It does not
// wait for RunHandler, whose reads and writes fail from then on, except that an upgraded connection
// may still be written to for a quarter of a second.
class HttpServer {
 public:
  struct Options {
    std::string address;
    int port = 0;                  // 0 means any free port.
    std::shared_ptr<SSL_CTX> tls;  // From NewServerContext. Null means plain HTTP.
    Logger log;
    // The limit for each kind of connection. The server lowers it, if necessary, so that each kind
    // takes at most `descriptor_share` of the process's limit on open files.
    size_t max_connections = 256;
    double descriptor_share = 0.125;
    // How much memory the requests and handshakes of all unauthenticated clients may take.
    size_t max_unauthenticated_bytes = size_t{8} << 20;
    // How much memory the different bodies that are being sent to each kind of client may take.
    // Beyond it, the clients that are still reading the oldest ones are disconnected.
    size_t max_response_bytes = size_t{128} << 20;
    absl::Duration request_timeout = absl::Seconds(20);  // For a handshake, and for a request.
    absl::Duration idle_timeout = absl::Seconds(90);     // Between requests.
    // A loop whose thread the server uses in place of one of its own. It outlives the server.
    RealLoop* shared_thread = nullptr;
  };

  // These run on the server's thread, and must not block. Only `route` is required.
  struct Callbacks {
    std::function<void(std::shared_ptr<PendingRequest>)> route;
    // Whether a client that has just finished its handshake counts as authenticated.
    std::function<bool(const Peer&)> authenticated;
    // Gets the error when accepting connections begins to fail, and OK when it works again.
    std::function<void(absl::Status)> accepting;
  };

  // Binds the port, and starts a thread unless one is shared. Clients wait in the kernel's queue
  // until Serve.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Listen(Options options);
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
  virtual void Serve(Callbacks callbacks) = 0;
  // Sets the certificate for new connections. Handshakes fail while it is null.
  virtual void SetCertificate(std::shared_ptr<const KeyPair> pair) = 0;
};

}  // namespace mooring::base
