#include "base/http/server_exchange.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace mooring::base {
namespace {

constexpr absl::Duration kAnswerPatience = absl::Seconds(30);
// A person may leave a pager or a shell alone for a long time.
constexpr absl::Duration kStreamPatience = absl::Hours(4);

}  // namespace

std::string ServerExchange::Head(int status, HttpFields headers) const {
  if (status != 101) headers.emplace_back("X-Content-Type-Options", "nosniff");
  if (status != 101 && !parsed_.keep_alive) headers.emplace_back("Connection", "close");
  std::string head = absl::StrCat("HTTP/1.1 ", status, " ", ReasonPhrase(status), "\r\n");
  for (const auto& [name, value] : headers) {
    absl::StrAppend(
        &head, absl::StrReplaceAll(absl::StrCat(name, ": ", value), {{"\r", " "}, {"\n", " "}}),
        "\r\n");
  }
  return head + "\r\n";
}

void ServerExchange::Respond(int status, absl::string_view content_type, absl::string_view body) {
  if (answer_ != Answer::kNone) return;
  answer_ = Answer::kWhole;
  const std::string head = Head(status, {{"Content-Type", std::string(content_type)},
                                         {"Content-Length", absl::StrCat(body.size())}});
  const bool bodiless = request().method == "HEAD" || status == 204 || status == 304;
  delivering_(true);
  stream_.Write(absl::StrCat(head, bodiless ? "" : body), kAnswerPatience);
  delivering_(false);
}

void ServerExchange::Stream(absl::string_view content_type) {
  if (answer_ != Answer::kNone) return;
  answer_ = request().method == "HEAD" ? Answer::kWhole : Answer::kStream;
  HttpFields headers = {{"Content-Type", std::string(content_type)}};
  if (parsed_.http_1_1) headers.emplace_back("Transfer-Encoding", "chunked");
  stream_.Write(Head(200, std::move(headers)), kAnswerPatience);
}

void ServerExchange::Upgrade(const HttpFields& headers) {
  if (answer_ != Answer::kNone) return;
  answer_ = Answer::kUpgrade;
  stream_.Write(Head(101, headers), kAnswerPatience);
}

bool ServerExchange::Write(absl::string_view data) {
  if (answer_ != Answer::kStream && answer_ != Answer::kUpgrade) return false;
  if (data.empty()) return !Closed();  // An empty chunk would end the body.
  if (answer_ == Answer::kUpgrade || !parsed_.http_1_1) return stream_.Write(data, kStreamPatience);
  return stream_.Write(absl::StrCat(absl::Hex(data.size()), "\r\n", data, "\r\n"), kStreamPatience);
}

size_t ServerExchange::Read(char* buffer, size_t size) {
  if (answer_ != Answer::kUpgrade) return 0;
  if (input_.empty()) return stream_.Read(buffer, size, DeadlineIn(absl::InfiniteDuration()));
  size = input_.copy(buffer, size);
  input_.erase(0, size);
  return size;
}

bool ServerExchange::End(bool handler_failed) {
  Respond(500, "text/plain", "the handler gave no answer\n");
  if (answer_ == Answer::kStream && parsed_.http_1_1) {
    // Without the last chunk, the client can tell that the body is cut short.
    if (handler_failed || !stream_.Write("0\r\n\r\n", kStreamPatience)) return false;
  }
  return answer_ != Answer::kUpgrade && parsed_.keep_alive;
}

}  // namespace mooring::base
