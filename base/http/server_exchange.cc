#include "base/http/server_exchange.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace mooring::base {
namespace {

// A person may leave a pager or a shell alone for a long time.
constexpr absl::Duration kStreamStallTimeout = absl::Hours(4);
constexpr absl::Duration kLastChunkTimeout = absl::Seconds(1);
// A stream's data is copied to be framed, so it is sent in chunks of at most this size.
constexpr size_t kMaxChunkBytes = size_t{64} << 10;

std::string Head(int status, HttpFields headers, bool keep_alive) {
  if (status != 101) headers.emplace_back("X-Content-Type-Options", "nosniff");
  if (status != 101 && !keep_alive) headers.emplace_back("Connection", "close");
  std::string head = absl::StrCat("HTTP/1.1 ", status, " ", ReasonPhrase(status), "\r\n");
  for (const auto& [name, value] : headers) {
    absl::StrAppend(
        &head, absl::StrReplaceAll(absl::StrCat(name, ": ", value), {{"\r", " "}, {"\n", " "}}),
        "\r\n");
  }
  return head + "\r\n";
}

}  // namespace

std::string ResponseHead(int status, absl::string_view content_type, size_t length,
                         bool keep_alive) {
  return Head(
      status,
      {{"Content-Type", std::string(content_type)}, {"Content-Length", absl::StrCat(length)}},
      keep_alive);
}

bool SendsBody(const HttpRequest& request, int status) {
  return request.method != "HEAD" && status != 204 && status != 304;
}

void ServerExchange::Respond(int status, absl::string_view content_type, absl::string_view body) {
  if (response_ != Response::kNone) return;
  response_ = Response::kWhole;
  stream_.Write(ResponseHead(status, content_type, body.size(), parsed_.keep_alive),
                kResponseStallTimeout);
  if (SendsBody(request(), status)) stream_.Write(body, kResponseStallTimeout);
}

void ServerExchange::Stream(absl::string_view content_type) {
  if (response_ != Response::kNone) return;
  response_ = SendsBody(request(), 200) ? Response::kStream : Response::kWhole;
  HttpFields headers = {{"Content-Type", std::string(content_type)}};
  if (parsed_.http_1_1) headers.emplace_back("Transfer-Encoding", "chunked");
  stream_.Write(Head(200, std::move(headers), parsed_.keep_alive), kResponseStallTimeout);
}

void ServerExchange::Upgrade(const HttpFields& headers) {
  if (response_ != Response::kNone) return;
  response_ = Response::kUpgrade;
  stream_.MarkUpgraded();
  stream_.Write(Head(101, headers, false), kResponseStallTimeout);
}

bool ServerExchange::Write(absl::string_view data) {
  if (response_ != Response::kStream && response_ != Response::kUpgrade) return false;
  if (data.empty()) return !Closed();  // An empty chunk would end the body.
  ++writers_;
  const absl::Cleanup written = [this] { --writers_; };
  if (closed_) return false;
  if (response_ == Response::kUpgrade || !parsed_.http_1_1) {
    return stream_.Write(data, kStreamStallTimeout);
  }
  for (size_t start = 0; start < data.size(); start += kMaxChunkBytes) {
    const absl::string_view chunk = data.substr(start, kMaxChunkBytes);
    if (!stream_.Write(absl::StrCat(absl::Hex(chunk.size()), "\r\n", chunk, "\r\n"),
                       kStreamStallTimeout)) {
      return false;
    }
  }
  return true;
}

size_t ServerExchange::Read(char* buffer, size_t size) {
  if (response_ != Response::kUpgrade || closed_) return 0;
  const absl::Duration timeout = read_timeout_.Get().value_or(absl::InfiniteDuration());
  if (input_.empty()) return stream_.Read(buffer, size, DeadlineIn(timeout));
  size = input_.copy(buffer, size);
  input_.erase(0, size);
  return size;
}

void ServerExchange::Close() {
  if (closed_.exchange(true)) return;
  // A body whose last Write is cut short must not look complete.
  if (response_ == Response::kStream && parsed_.http_1_1 && writers_ == 0) {
    stream_.Write("0\r\n\r\n", kLastChunkTimeout);
  }
  stream_.Interrupt();
}

bool ServerExchange::End(bool handler_failed) {
  if (closed_) return false;
  Respond(500, "text/plain", "the handler gave no answer\n");
  if (response_ == Response::kStream && parsed_.http_1_1) {
    // Leaving out the last chunk tells the client that the body was cut short.
    if (handler_failed || !stream_.Write("0\r\n\r\n", kStreamStallTimeout)) return false;
  }
  return response_ != Response::kUpgrade && parsed_.keep_alive;
}

}  // namespace mooring::base
