#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace mooring {

using HttpFields = std::vector<std::pair<std::string, std::string>>;

// A request to the secure port.
struct HttpRequest {
  std::string method;
  std::string target;  // The path and query as the client sent them.
  std::string path;    // The path with its escapes decoded.
  HttpFields query;    // The decoded parameters in order. A name may repeat.
  HttpFields headers;  // The names are in lower case. Authorization has been removed.
  std::string body;    // It is at most 256 KiB.
  // The authenticated client.
  std::string user;
  std::vector<std::string> groups;

  // These return the first value with that name, or "".
  absl::string_view Query(absl::string_view name) const;
  absl::string_view Header(absl::string_view lower_case_name) const;
};

// One request and its answer, valid until the handler returns. Call one of Respond, Stream and
// Upgrade, once. One thread may Read while another Writes.
class HttpExchange {
 public:
  virtual ~HttpExchange() = default;

  virtual const HttpRequest& request() const = 0;
  virtual void Respond(int status, absl::string_view content_type, absl::string_view body) = 0;
  // Answers 200 with a body that Write sends piece by piece.
  virtual void Stream(absl::string_view content_type) = 0;
  // Answers 101 with these headers. From then on Read and Write carry the raw connection.
  virtual void Upgrade(const HttpFields& headers) = 0;
  // Blocks until the data is sent. Returns false if the client has gone or the server is stopping.
  virtual bool Write(absl::string_view data) = 0;
  // After Upgrade, this blocks until there are some bytes. It returns 0 if the client has gone or
  // the server is stopping.
  virtual size_t Read(char* buffer, size_t size) = 0;
  // Whether the client has gone or the server is stopping. A handler that waits for anything else
  // must poll this, since Agent::Stop waits for it.
  virtual bool Closed() = 0;

  // These two have bodies so that a test double written for 0.1.0 still compiles.
  //
  // Gives each later Read a deadline. A Read that has had no bytes for `timeout` returns 0 while
  // Closed() stays false, and may be tried again.
  virtual void SetReadTimeout(absl::Duration /*timeout*/) {}
  // Ends the answer and closes the connection, from any thread. A Read or Write that is waiting
  // returns, and Closed() becomes true. A client that is still sending may miss the last bytes
  // that were written.
  virtual void Close() {}
};

// Each call runs on a thread of its own, and may block. If it throws or gives no answer, the client
// gets a 500. If no thread can be started, the client gets a 503.
using HttpHandler = std::function<void(HttpExchange&)>;

}  // namespace mooring
