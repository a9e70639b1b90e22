#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/pki/x509.h"
#include "mooring/http.h"

namespace mooring::kube {

// One HTTP request, ready to send.
struct WireRequest {
  std::string method;
  std::string target;
  HttpFields headers;  // Names in lower case.
  std::string body;
};

// Receives a reply: `headers` once, `data` any number of times, then `done`. A failure may skip
// straight to `done`, with Aborted if the server certainly did not act on the request, else with
// Unavailable.
struct WireReader {
  std::function<void(int status, const HttpFields&)> headers;
  std::function<void(absl::string_view)> data;
  std::function<void(absl::Status)> done;
  // Receives HTTP/2 trailers, before `done`. It may be null.
  std::function<void(const HttpFields&)> trailers;
};

// One HTTP/2 or HTTP/1.1 connection. It may be destroyed from inside any of its callbacks, and no
// callback follows.
class Connection {
 public:
  virtual ~Connection() = default;

  // Call only while has_room(). Destroying the handle cancels the request.
  virtual base::Handle Send(WireRequest request, WireReader reader) = 0;
  // Calls back if the peer answers. Call only if multiplexed().
  virtual base::Handle Ping(std::function<void()> answered) = 0;

  // False after GOAWAY or a failure. Requests already sent may still finish.
  virtual bool open() const = 0;
  // Whether the server allows one more request at the same time as those in flight.
  virtual bool has_room() const { return true; }
  // True for HTTP/2. HTTP/1.1 carries one request at a time, and has no pings.
  virtual bool multiplexed() const { return true; }
  // When a byte last arrived from the network, even if it did not complete a TLS record.
  virtual base::MonoTime last_received() const = 0;
};

// What Dial::progress is given while the client's key signs in its key store.
inline constexpr absl::string_view kSigningStep = "the key store to sign";

// Where and how to make one connection.
struct Dial {
  std::string host;  // As in the URL.
  int port = 443;
  std::string address;      // One of the host's IPs. Empty when going through a proxy.
  std::string proxy_url;    // Empty: direct.
  std::string server_name;  // The name or IP that the server's certificate must have.
  std::string ca_pem;       // Empty: the system's roots.
  bool insecure_skip_tls_verify = false;
  std::shared_ptr<const base::KeyPair> pair;  // Null: no client certificate.
  // Called whenever connecting gets further, with what it now waits for, such as "the TLS
  // handshake". It may be null, and must not cancel the attempt.
  std::function<void(absl::string_view step)> progress;
  // Asks for a spare connection as well, whose handshake pauses where the client certificate is
  // due. A Connect to the same server within 20 s continues it, and so needs no round
  // trip. A transport may ignore this.
  bool with_spare = false;
  // Called inside Connect if that continues a spare, with the time that its handshake has taken so
  // far. It may be null.
  std::function<void(absl::Duration)> continued;
};

// The network, below deadlines, retry, failover and the choice of credential. Used on the loop.
class Transport {
 public:
  virtual ~Transport() = default;

  // Finds the host's IP addresses. Callers that ask for the same host share one look-up.
  virtual base::Handle Resolve(
      const std::string& host,
      std::function<void(absl::StatusOr<std::vector<std::string>>)> done) = 0;
  // The proxy that the environment names for this host, or "".
  virtual std::string ProxyFor(const std::string& /*host*/, int /*port*/) { return ""; }
  // Fails with PermissionDenied if the server's certificate is not trusted, with OutOfRange if only
  // its dates are wrong, with FailedPrecondition if the client's key cannot sign, else with
  // Unavailable.
  virtual base::Handle Connect(
      Dial dial, std::function<void(absl::StatusOr<std::unique_ptr<Connection>>)> done) = 0;
};

}  // namespace mooring::kube
