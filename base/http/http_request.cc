#include "base/http/http_request.h"

#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/net/url.h"
#include "base/util/try.h"
#include "boost/beast/http/basic_parser.hpp"
#include "boost/beast/http/status.hpp"

namespace mooring {
namespace {

absl::string_view First(const HttpFields& fields, absl::string_view name) {
  const auto found =
      absl::c_find_if(fields, [&](const auto& field) { return field.first == name; });
  return found == fields.end() ? absl::string_view() : found->second;
}

}  // namespace

absl::string_view HttpRequest::Query(absl::string_view name) const { return First(query, name); }

absl::string_view HttpRequest::Header(absl::string_view lower_case_name) const {
  return First(headers, lower_case_name);
}

namespace base {
namespace {

namespace http = boost::beast::http;
using Pair = std::pair<absl::string_view, absl::string_view>;

}  // namespace

absl::Status DecodeTarget(HttpRequest& request) {
  const Pair parts = absl::StrSplit(request.target, absl::MaxSplits('?', 1));
  if (!absl::StartsWith(parts.first, "/"))
    return absl::InvalidArgumentError("the target does not begin with /");
  MOORING_ASSIGN(request.path, PercentDecode(parts.first));
  for (const absl::string_view segment : absl::StrSplit(request.path, '/')) {
    if (segment == "." || segment == ".." || absl::c_any_of(segment, absl::ascii_iscntrl)) {
      return absl::InvalidArgumentError("the path has a dot segment or a control character");
    }
  }
  const std::string query = absl::StrReplaceAll(parts.second, {{"+", " "}});
  for (const absl::string_view parameter : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const Pair escaped = absl::StrSplit(parameter, absl::MaxSplits('=', 1));
    MOORING_ASSIGN(std::string name, PercentDecode(escaped.first));
    MOORING_ASSIGN(std::string value, PercentDecode(escaped.second));
    request.query.emplace_back(std::move(name), std::move(value));
  }
  return absl::OkStatus();
}

class RequestParser::Impl final : public http::basic_parser<true> {
 public:
  Impl() {
    header_limit(kMaxHeaderBytes);
    body_limit(kMaxBodyBytes);
  }

  Result& Consume(std::string& input) {
    Error error;
    size_t used = 0;
    while (!error && !is_done() && used < input.size()) {
      used += put(boost::asio::const_buffer(input.data() + used, input.size() - used), error);
    }
    input.erase(0, used);
    // Beast applies its header limit to each call separately, and does not count chunk framing.
    used_bytes_ += used;
    if (error == http::error::header_limit ||
        used_bytes_ - result_.request.body.size() > kMaxHeaderBytes ||
        (error == http::error::need_more && input.size() > kMaxHeaderBytes)) {
      return Refuse(431, absl::StrCat("the headers are over ", kMaxHeaderBytes >> 10U, " KiB"));
    }
    if (error == http::error::body_limit) {
      return Refuse(413, absl::StrCat("the body is over ", kMaxBodyBytes >> 10U, " KiB"));
    }
    if (error && error != http::error::need_more) return Refuse(400, error.message());
    if (!is_done()) return result_;
    if (const absl::Status decoded = DecodeTarget(result_.request); !decoded.ok()) {
      return Refuse(400, std::string(decoded.message()));
    }
    result_.keep_alive = result_.http_1_1 && keep_alive();
    result_.done = true;
    return result_;
  }

 private:
  using Error = boost::beast::error_code;
  using Text = boost::beast::string_view;
  using Length = boost::optional<uint64_t>;

  Result& Refuse(int status, std::string reason) {
    result_.refusal = status;
    result_.reason = std::move(reason);
    return result_;
  }

  void on_request_impl(http::verb, Text method, Text target, int version, Error&) override {
    result_.request.method = method;
    result_.request.target = target;
    result_.http_1_1 = version == 11;
  }
  void on_field_impl(http::field, Text name, Text value, Error&) override {
    result_.request.headers.emplace_back(absl::AsciiStrToLower(std::string(name)), value);
  }
  size_t on_body_impl(Text body, Error&) override {
    result_.request.body += body;
    return body.size();
  }
  size_t on_chunk_body_impl(uint64_t, Text body, Error& error) override {
    return on_body_impl(body, error);
  }
  void on_response_impl(int, Text, int, Error&) override {}
  void on_header_impl(Error&) override {}
  void on_body_init_impl(const Length&, Error&) override {}
  void on_chunk_header_impl(uint64_t, Text, Error&) override {}
  void on_finish_impl(Error&) override {}

  Result result_;
  size_t used_bytes_ = 0;
};

RequestParser::RequestParser() : impl_(std::make_unique<Impl>()) {}
RequestParser::~RequestParser() = default;

RequestParser::Result& RequestParser::Consume(std::string& input) { return impl_->Consume(input); }

size_t MemoryUsed(const HttpRequest& request) {
  size_t bytes =
      request.method.size() + request.target.size() + request.path.size() + request.body.capacity();
  for (const HttpFields* fields : {&request.headers, &request.query}) {
    bytes += fields->capacity() * sizeof(HttpFields::value_type);
    for (const auto& [name, value] : *fields) bytes += name.size() + value.size();
  }
  return bytes;
}

absl::string_view ReasonPhrase(int status) {
  const auto phrase = http::obsolete_reason(http::int_to_status(status));
  return {phrase.data(), phrase.size()};
}

}  // namespace base
}  // namespace mooring
