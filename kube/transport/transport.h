#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/event/handle.h"
#include "base/pki/x509.h"
#include "mooring/http.h"

namespace mooring::kube {

struct WireRequest {
  std::string method;
  std::string target;
  HttpFields headers;  // Names in lower case.
  std::string body;
};

// `headers` once, `data` any number of times, then `done`. A failure may skip straight to `done`:
// with Aborted if the server certainly did not act on the request, else with Unavailable.
struct WireReader {
  std::function<void(int status, const HttpFields&)> headers;
  std::function<void(absl::string_view)> data;
  std::function<void(absl::Status)> done;
};

// One HTTP/2 connection. It may be destroyed from inside any of its callbacks, and none follows.
class Connection {
 public:
  virtual ~Connection() = default;

  virtual base::Handle Send(WireRequest request, WireReader reader) = 0;
  // Calls back if the peer answers.
  virtual base::Handle Ping(std::function<void()> answered) = 0;
  // False after GOAWAY or a failure. Requests already sent may still finish.
  virtual bool open() const = 0;
};

struct Dial {
  std::string host;  // As in the URL.
  int port = 443;
  std::string address;      // One of the host's IPs. Empty when going through a proxy.
  std::string proxy_url;    // Empty: direct.
  std::string server_name;  // The name or IP that the server's certificate must have.
  std::string ca_pem;       // Empty: the system's roots.
  bool insecure_skip_tls_verify = false;
  std::shared_ptr<const base::KeyPair> pair;  // Null: no client certificate.
};

// The network, below deadlines, retry, failover and the choice of credential. Used on the loop.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual base::Handle Resolve(
      const std::string& host,
      std::function<void(absl::StatusOr<std::vector<std::string>>)> done) = 0;
  // The proxy that the environment names for this host, or "".
  virtual std::string ProxyFor(const std::string& /*host*/, int /*port*/) { return ""; }
  // Fails with PermissionDenied if the server's certificate is not trusted, with OutOfRange if only
  // its dates are at fault, else with Unavailable.
  virtual base::Handle Connect(
      Dial dial, std::function<void(absl::StatusOr<std::unique_ptr<Connection>>)> done) = 0;
};

}  // namespace mooring::kube
