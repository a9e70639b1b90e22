#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/http/http_request.h"
#include "base/http/socket_stream.h"
#include "base/thread/watched.h"
#include "mooring/http.h"

namespace mooring::base {

// A client that takes nothing of a response for this long is disconnected.
inline constexpr absl::Duration kResponseStallTimeout = absl::Seconds(30);

// The status line and headers of a response whose length is known.
std::string ResponseHead(int status, absl::string_view content_type, size_t length,
                         bool keep_alive);
// Whether HTTP allows a body in this response.
bool SendsBody(const HttpRequest& request, int status);

// The HttpExchange that a handler gets. Its calls block. A second response is ignored.
class ServerExchange final : public HttpExchange {
 public:
  // The arguments outlive it. `input` holds what the client has sent after the request.
  ServerExchange(SocketStream& stream, const RequestParser::Result& parsed, std::string& input)
      : stream_(stream), parsed_(parsed), input_(input) {}

  const HttpRequest& request() const override { return parsed_.request; }
  void Respond(int status, absl::string_view content_type, absl::string_view body) override;
  void Stream(absl::string_view content_type) override;
  void Upgrade(const HttpFields& headers) override;
  bool Write(absl::string_view data) override;
  size_t Read(char* buffer, size_t size) override;
  bool Closed() override { return stream_.Closed(); }
  void SetReadTimeout(absl::Duration timeout) override { read_timeout_.Set(timeout); }
  void Close() override;

  // Completes the response once the handler has returned. Returns whether the connection can take
  // another request.
  bool End(bool handler_failed);

 private:
  enum class Response { kNone, kWhole, kStream, kUpgrade };

  SocketStream& stream_;
  const RequestParser::Result& parsed_;
  std::string& input_;
  std::atomic<Response> response_ = Response::kNone;
  Watched<std::optional<absl::Duration>> read_timeout_;
  std::atomic<int> writers_ = 0;  // How many calls of Write are running.
  std::atomic<bool> closed_ = false;
};

}  // namespace mooring::base
