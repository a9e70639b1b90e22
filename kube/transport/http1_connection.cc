#include "kube/transport/http1_connection.h"

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/event/waker.h"
#include "boost/beast/http/basic_parser.hpp"

namespace mooring::kube {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

constexpr uint32_t kMaxHeaderSize = 64 << 10;
// A long list must not keep the loop from other nodes' heartbeats.
constexpr int kReadsPerTurn = 16;

// Collects the parts of one reply as Beast finds them.
class ReplyParser final : public http::basic_parser<false> {
 public:
  explicit ReplyParser(bool head_request) {
    header_limit(kMaxHeaderSize);
    body_limit(boost::none);
    skip(head_request);
  }

  int status = 0;
  HttpFields headers;
  std::string body;  // The part that has not been delivered yet.

 private:
  void on_response_impl(int code, Text, int, error_code&) override { status = code; }
  void on_field_impl(http::field, Text name, Text value, error_code&) override {
    // Fields after the header section are trailers, which nothing here uses.
    if (in_body_) return;
    headers.emplace_back(absl::AsciiStrToLower(std::string(name)), std::string(value));
  }
  void on_header_impl(error_code&) override { in_body_ = true; }
  size_t on_body_impl(Text bytes, error_code&) override {
    body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  size_t on_chunk_body_impl(uint64_t, Text bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }
  void on_request_impl(http::verb, Text, Text, int, error_code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  bool in_body_ = false;
};

std::string FormatRequest(const WireRequest& request, const std::string& authority) {
  std::string text =
      absl::StrCat(request.method, " ", request.target, " HTTP/1.1\r\nhost: ", authority, "\r\n");
  for (const auto& [name, value] : request.headers)
    absl::StrAppend(&text, name, ": ", value, "\r\n");
  if (!request.body.empty() || (request.method != "GET" && request.method != "HEAD")) {
    absl::StrAppend(&text, "content-length: ", request.body.size(), "\r\n");
  }
  absl::StrAppend(&text, "\r\n", request.body);
  return text;
}

// It reads even while it is idle, so that it notices when the server closes the connection.
class Http1Connection final : public Connection {
 public:
  Http1Connection(base::Loop& loop, std::unique_ptr<ByteStream> stream, std::string authority)
      : loop_(loop),
        stream_(std::move(stream)),
        authority_(std::move(authority)),
        waker_(loop, [this] { Pump(); }) {
    waker_.Soon();
  }

  bool open() const override { return stream_ != nullptr; }
  bool has_room() const override { return call_ == nullptr; }
  bool multiplexed() const override { return false; }
  base::MonoTime last_received() const override {
    return stream_ ? stream_->last_received() : base::MonoTime();
  }
  base::Handle Ping(std::function<void()> /*answered*/) override { return {}; }

  base::Handle Send(WireRequest request, WireReader reader) override {
    if (!open() || !has_room()) {
      return loop_.After(absl::ZeroDuration(), [done = std::move(reader.done)] {
        done(absl::AbortedError("the connection is closed or busy"));
      });
    }
    call_ = std::make_shared<Call>(std::move(reader), request.method == "HEAD");
    call_->parser.emplace(call_->head_request);
    stream_->Write(FormatRequest(request, authority_));
    return base::Handle([this, alive = std::weak_ptr(alive_), call = std::weak_ptr(call_)] {
      if (alive.expired() || !call_ || call_ != call.lock()) return;
      call_.reset();
      stream_.reset();
    });
  }

 private:
  struct Call {
    WireReader reader;
    bool head_request = false;
    std::optional<ReplyParser> parser;
    bool headers_delivered = false;
  };

  void Pump() {
    const std::weak_ptr<bool> alive = alive_;
    for (int i = 0; !alive.expired() && stream_; ++i) {
      if (i == kReadsPerTurn) return waker_.Soon();
      std::array<char, size_t{16} << 10> buffer;  // NOLINT(*-member-init): Read fills it.
      const absl::StatusOr<size_t> size = stream_->Read(absl::MakeSpan(buffer));
      if (!size.ok()) return OnClosed(size.status());
      if (*size == 0) return stream_->WhenReadable([this] { Pump(); });
      if (!call_) return Finish(absl::UnavailableError("the server sent bytes unasked"));
      unparsed_.append(buffer.data(), *size);
      Parse();
    }
  }

  // Any call of the reader may cancel the request or destroy the connection.
  void Parse() {
    const std::weak_ptr<bool> alive = alive_;
    const std::shared_ptr<Call> call = call_;
    const auto cancelled = [&] { return alive.expired() || call_ != call; };
    const absl::Status status = Feed(*call);
    if (!status.ok()) return Finish(status);
    ReplyParser& parser = *call->parser;
    if (!parser.is_header_done()) return;
    if (!call->headers_delivered) {
      call->headers_delivered = true;
      call->reader.headers(parser.status, std::exchange(parser.headers, {}));
      if (cancelled()) return;
    }
    if (!parser.body.empty()) {
      call->reader.data(std::exchange(parser.body, {}));
      if (cancelled()) return;
    }
    if (!parser.is_done()) return;
    if (!parser.keep_alive() || !unparsed_.empty()) stream_.reset();
    Finish(absl::OkStatus());
  }

  // Gives the parser as much of unparsed_ as it takes.
  absl::Status Feed(Call& call) {
    size_t offset = 0;
    error_code error;
    while (offset < unparsed_.size() && !call.parser->is_done() && !error) {
      offset += call.parser->put(
          boost::asio::const_buffer(unparsed_.data() + offset, unparsed_.size() - offset), error);
      // An interim reply, such as 100 Continue, is followed by the real one.
      if (call.parser->is_done() && call.parser->status < 200)
        call.parser.emplace(call.head_request);
    }
    // Copying the rest frees the buffer, so that an idle connection holds none.
    unparsed_.substr(offset).swap(unparsed_);
    if (error == http::error::need_more) {
      error = unparsed_.size() > kMaxHeaderSize ? http::error::header_limit : error_code();
    }
    if (!error) return absl::OkStatus();
    return absl::UnavailableError("the reply is not valid HTTP/1.1: " + error.message());
  }

  void OnClosed(const absl::Status& status) {
    stream_.reset();
    // A reply with neither a length nor chunks ends when the connection does.
    const bool complete = call_ && call_->headers_delivered && call_->parser->need_eof() &&
                          !call_->parser->chunked() && !call_->parser->content_length() &&
                          status.message() == kClosedByPeer;
    Finish(complete ? absl::OkStatus() : absl::UnavailableError(status.message()));
  }

  // Ends the request, if there is one. An error also closes the connection.
  void Finish(const absl::Status& status) {
    if (!status.ok()) stream_.reset();
    const std::shared_ptr<Call> call = std::move(call_);
    if (call) call->reader.done(status);
  }

  base::Loop& loop_;
  std::unique_ptr<ByteStream> stream_;  // Null once the connection has closed.
  const std::string authority_;
  std::shared_ptr<Call> call_;
  std::string unparsed_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  base::Waker waker_;
};

}  // namespace

std::unique_ptr<Connection> StartHttp1(base::Loop& loop, std::unique_ptr<ByteStream> stream,
                                       std::string authority) {
  return std::make_unique<Http1Connection>(loop, std::move(stream), std::move(authority));
}

}  // namespace mooring::kube
