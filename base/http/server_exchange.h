#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "base/http/http_request.h"
#include "base/http/socket_stream.h"
#include "mooring/http.h"

namespace mooring::base {

// Writes the answer to one request on an HTTP/1.x connection. A second answer is ignored.
class ServerExchange final : public HttpExchange {
 public:
  // All of these outlive it. `input` is what the client has sent after the request.
  // `delivering` is told when the writing of a whole answer begins and ends.
  ServerExchange(
      SocketStream& stream, const RequestParser::Result& parsed, std::string& input,
      std::function<void(bool)> delivering = [](bool) {})
      : stream_(stream), parsed_(parsed), input_(input), delivering_(std::move(delivering)) {}

  const HttpRequest& request() const override { return parsed_.request; }
  void Respond(int status, absl::string_view content_type, absl::string_view body) override;
  void Stream(absl::string_view content_type) override;
  void Upgrade(const HttpFields& headers) override;
  bool Write(absl::string_view data) override;
  size_t Read(char* buffer, size_t size) override;
  bool Closed() override { return stream_.Closed(); }

  // After the handler. Returns whether the connection can take another request.
  bool End(bool handler_failed);

 private:
  enum class Answer { kNone, kWhole, kStream, kUpgrade };

  std::string Head(int status, HttpFields headers) const;

  SocketStream& stream_;
  const RequestParser::Result& parsed_;
  std::string& input_;
  const std::function<void(bool)> delivering_;
  Answer answer_ = Answer::kNone;
};

}  // namespace mooring::base
