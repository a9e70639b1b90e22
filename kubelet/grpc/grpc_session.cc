#include "kubelet/grpc/grpc_session.h"

#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/net/url.h"
#include "base/util/text.h"
#include "nghttp2/nghttp2.h"
#include "zlib.h"

namespace mooring::kubelet {
namespace {

// Each message follows a byte that says whether it is compressed, and its size in four bytes.
constexpr size_t kPrefixBytes = 5;
// A runtime may watch every volume of every pod on one connection.
constexpr uint32_t kMaxStreams = 5000;
// The limit for all the incomplete requests of one connection together.
constexpr size_t kMaxBufferedBytes = size_t{1} << 20;
// Clients refuse trailers of over 8 KiB, and percent-encoding can triple the size.
constexpr size_t kMaxErrorBytes = 2500;

absl::string_view View(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// nghttp2 copies the text, and does not change it.
nghttp2_nv Field(absl::string_view name, absl::string_view value) {
  const auto bytes = [](absl::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

absl::Status TooLarge() {
  return absl::ResourceExhaustedError(
      absl::StrCat("a request may have at most ", GrpcSession::kMaxRequestBytes, " bytes"));
}

// Undoes gRPC's "gzip" and "deflate" encodings, which zlib tells apart by their headers.
absl::StatusOr<std::string> Decompress(std::string input) {
  constexpr int kDetectHeader = 32;
  std::string output(GrpcSession::kMaxRequestBytes + 1, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(input.data()),
                  .avail_in = static_cast<uInt>(input.size()),
                  .next_out = reinterpret_cast<Bytef*>(output.data()),
                  .avail_out = static_cast<uInt>(output.size())};
  const bool complete = inflateInit2(&stream, MAX_WBITS + kDetectHeader) == Z_OK &&
                        inflate(&stream, Z_FINISH) == Z_STREAM_END;
  inflateEnd(&stream);
  if (stream.avail_out == 0) return TooLarge();
  if (!complete) return absl::UnimplementedError("a request can be compressed by gzip or deflate");
  output.resize(output.size() - stream.avail_out);
  return output;
}

// Removes the message that `bytes` begin with. Returns it, or nothing if more bytes are needed.
std::optional<absl::StatusOr<std::string>> TakeMessage(std::string& bytes) {
  if (bytes.size() < kPrefixBytes) return std::nullopt;
  size_t size = 0;
  for (size_t i = 1; i < kPrefixBytes; ++i) size = size << 8 | static_cast<uint8_t>(bytes[i]);
  if (size > GrpcSession::kMaxRequestBytes) return TooLarge();
  if (bytes.size() < kPrefixBytes + size) return std::nullopt;
  std::string message = bytes.substr(kPrefixBytes, size);
  const bool compressed = bytes[0] != 0;
  bytes.substr(kPrefixBytes + size).swap(bytes);  // Swapping frees the old buffer.
  if (compressed) return Decompress(std::move(message));
  return message;
}

// One HTTP/2 stream. It collects the request, runs the handler, and feeds the reply to nghttp2.
class Stream final : public GrpcCall {
 public:
  Stream(nghttp2_session* session, int32_t id, const std::function<void()>& has_output)
      : session_(session), id_(id), has_output_(has_output) {}

  void Send(absl::Cord message) override {
    if (!status_) next_.Clear();
    Append(std::move(message));
  }

  void Append(absl::Cord message) override {
    if (status_) return;
    std::string prefix(kPrefixBytes, '\0');
    for (size_t i = 1; i < kPrefixBytes; ++i) {
      prefix[i] = static_cast<char>(message.size() >> (8 * (kPrefixBytes - 1 - i)));
    }
    next_.Append(prefix);
    next_.Append(std::move(message));
    Resume();
  }

  bool drained() const override { return leaving_.empty() && next_.empty(); }

  void AwaitDrained(std::function<void()> done) override {
    on_drained_ = std::move(done);
    has_output_();
  }

  void Receive(std::function<void(std::optional<std::string>)> done) override {
    on_message_ = std::move(done);
    has_output_();
  }

  void Finish(const absl::Status& status) override {
    if (status_) return;
    status_ = status;
    Resume();
  }

  void set_method(absl::string_view method) { method_ = base::Truncated(method, 256); }
  // What a call that has begun holds is limited by its flow control window instead.
  size_t buffered() const { return begun_ ? 0 : request_.size(); }
  void AddInput(absl::string_view bytes) {
    if (!status_) request_.append(bytes.data(), bytes.size());
    unacknowledged_ += bytes.size();
  }
  void EndInput() { input_ended_ = true; }

  // Runs the handler if the request is complete. With `may_wait` false, it is now or never.
  void BeginIfReady(const GrpcHandler& handler, bool may_wait) {
    if (begun_) return;
    std::optional<absl::StatusOr<std::string>> message = TakeMessage(request_);
    if (!message && input_ended_) message = absl::InternalError("the request is incomplete");
    if (!message && !may_wait) message = absl::ResourceExhaustedError("too many requests at once");
    if (!message) return Acknowledge();
    begun_ = true;
    const std::array headers = {Field(":status", "200"), Field("content-type", "application/grpc"),
                                Field("grpc-accept-encoding", "identity,deflate,gzip")};
    const nghttp2_data_provider body{.source = {.ptr = this}, .read_callback = ReadReply};
    nghttp2_submit_response(session_, id_, headers.data(), headers.size(), &body);
    if (!message->ok()) return Finish(message->status());
    work_ = handler(method_, **message, *this);
  }

  // Runs the callbacks that are due.
  void Notify() {
    if (on_drained_ && drained()) std::exchange(on_drained_, nullptr)();
    if (status_) {
      std::string().swap(request_);
      return Acknowledge();
    }
    if (!on_message_) return;
    std::optional<absl::StatusOr<std::string>> message = TakeMessage(request_);
    if (!message && !input_ended_) return Acknowledge();
    if (message && !message->ok()) return Finish(message->status());
    std::exchange(on_message_,
                  nullptr)(message ? std::optional(**std::move(message)) : std::nullopt);
  }

 private:
  // Lets the client send as much again as it has sent since the last time.
  void Acknowledge() {
    if (unacknowledged_ == 0) return;
    nghttp2_session_consume_stream(session_, id_, std::exchange(unacknowledged_, 0));
  }

  void Resume() {
    nghttp2_session_resume_data(session_, id_);
    has_output_();
  }

  static ssize_t ReadReply(nghttp2_session* /*session*/, int32_t /*id*/, uint8_t* buffer,
                           size_t size, uint32_t* flags, nghttp2_data_source* source,
                           void* /*self*/) {
    Stream& stream = *static_cast<Stream*>(source->ptr);
    if (stream.leaving_.empty()) stream.leaving_.swap(stream.next_);
    if (!stream.leaving_.empty()) {
      const absl::string_view chunk = (*stream.leaving_.chunk_begin()).substr(0, size);
      std::memcpy(buffer, chunk.data(), chunk.size());
      stream.leaving_.RemovePrefix(chunk.size());
      return static_cast<ssize_t>(chunk.size());
    }
    if (!stream.status_) return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    stream.SubmitTrailers(*stream.status_);
    return 0;
  }

  void SubmitTrailers(const absl::Status& status) {
    // Abseil and gRPC give their codes the same numbers.
    const std::string code = absl::StrCat(static_cast<int>(status.code()));
    const std::string text =
        base::PercentEncode(base::Truncated(base::Printable(status.message()), kMaxErrorBytes));
    const std::array trailers = {Field("grpc-status", code), Field("grpc-message", text)};
    nghttp2_submit_trailer(session_, id_, trailers.data(), text.empty() ? 1 : 2);
  }

  nghttp2_session* const session_;
  const int32_t id_;
  const std::function<void()>& has_output_;
  std::string method_;
  std::string request_;
  size_t unacknowledged_ = 0;
  bool input_ended_ = false;
  bool begun_ = false;
  absl::Cord leaving_;  // The rest of the message that is being sent.
  absl::Cord next_;
  std::optional<absl::Status> status_;
  std::function<void()> on_drained_;
  std::function<void(std::optional<std::string>)> on_message_;
  base::Handle work_;
};

// nghttp2's callbacks only record input. Handlers run afterwards, outside nghttp2.
class Session final : public GrpcSession {
 public:
  Session(GrpcHandler handler, std::function<void()> has_output)
      : handler_(std::move(handler)),
        has_output_(std::move(has_output)),
        session_(NewSession(this), nghttp2_session_del) {
    const nghttp2_settings_entry setting = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMaxStreams};
    if (session_) nghttp2_submit_settings(session_.get(), NGHTTP2_FLAG_NONE, &setting, 1);
  }

  absl::Status Receive(absl::string_view bytes) override {
    if (!session_) return Error(NGHTTP2_ERR_NOMEM);
    const ssize_t result = nghttp2_session_mem_recv(
        session_.get(), reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    if (result < 0) return Error(result);
    size_t buffered = 0;
    for (auto& [id, stream] : streams_) {
      stream.BeginIfReady(handler_, buffered + stream.buffered() <= kMaxBufferedBytes);
      buffered += stream.buffered();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<absl::string_view> NextOutput() override {
    if (!session_) return Error(NGHTTP2_ERR_NOMEM);
    const uint8_t* bytes = nullptr;
    ssize_t size = nghttp2_session_mem_send(session_.get(), &bytes);
    if (size == 0) {
      for (auto& [id, stream] : streams_) stream.Notify();
      size = nghttp2_session_mem_send(session_.get(), &bytes);
    }
    if (size < 0) return Error(size);
    if (size == 0 && nghttp2_session_want_read(session_.get()) == 0) return Error(NGHTTP2_ERR_EOF);
    return View(bytes, size);
  }

  bool has_calls() const override { return !streams_.empty(); }

 private:
  static absl::Status Error(ssize_t code) {
    return absl::UnavailableError(nghttp2_strerror(static_cast<int>(code)));
  }

  // Returns null if there is no memory.
  static nghttp2_session* NewSession(Session* self) {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_option* options = nullptr;
    nghttp2_session* session = nullptr;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
      nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, OnBeginHeaders);
      nghttp2_session_callbacks_set_on_header_callback(callbacks, OnHeader);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnData);
      nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, OnFrame);
      nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, OnFrameSent);
      nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, OnStreamClosed);
      // Some clients send the socket's path as :authority, which HTTP's rules would refuse.
      nghttp2_option_set_no_http_messaging(options, 1);
      nghttp2_option_set_no_closed_streams(options, 1);
      nghttp2_option_set_no_auto_window_update(options, 1);
      if (nghttp2_session_server_new2(&session, callbacks, self, options) != 0) session = nullptr;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return session;
  }

  static Stream* Find(void* self, int32_t id) {
    auto& streams = static_cast<Session*>(self)->streams_;
    const auto found = streams.find(id);
    return found == streams.end() ? nullptr : &found->second;
  }

  static int OnBeginHeaders(nghttp2_session* raw, const nghttp2_frame* frame, void* self) {
    Session& session = *static_cast<Session*>(self);
    const int32_t id = frame->hd.stream_id;
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
      session.streams_.try_emplace(id, raw, id, session.has_output_);
    }
    return 0;
  }

  static int OnHeader(nghttp2_session* /*raw*/, const nghttp2_frame* frame, const uint8_t* name,
                      size_t name_size, const uint8_t* value, size_t value_size, uint8_t /*flags*/,
                      void* self) {
    Stream* stream = Find(self, frame->hd.stream_id);
    if (stream != nullptr && View(name, name_size) == ":path") {
      stream->set_method(View(value, value_size));
    }
    return 0;
  }

  static int OnData(nghttp2_session* raw, uint8_t /*flags*/, int32_t id, const uint8_t* bytes,
                    size_t size, void* self) {
    nghttp2_session_consume_connection(raw, size);  // One stream that waits must not stop the rest.
    if (Stream* stream = Find(self, id)) stream->AddInput(View(bytes, size));
    return 0;
  }

  static int OnFrame(nghttp2_session* /*raw*/, const nghttp2_frame* frame, void* self) {
    const nghttp2_frame_hd& head = frame->hd;
    const bool is_input = head.type == NGHTTP2_HEADERS || head.type == NGHTTP2_DATA;
    if (!is_input || (head.flags & NGHTTP2_FLAG_END_STREAM) == 0) return 0;
    if (Stream* stream = Find(self, head.stream_id)) stream->EndInput();
    return 0;
  }

  // A stream lasts until both sides have ended it, so a client that is still sending is told to
  // stop.
  static int OnFrameSent(nghttp2_session* raw, const nghttp2_frame* frame, void* /*self*/) {
    const nghttp2_frame_hd& head = frame->hd;
    if (head.type == NGHTTP2_HEADERS && (head.flags & NGHTTP2_FLAG_END_STREAM) != 0 &&
        nghttp2_session_get_stream_remote_close(raw, head.stream_id) == 0) {
      nghttp2_submit_rst_stream(raw, NGHTTP2_FLAG_NONE, head.stream_id, NGHTTP2_NO_ERROR);
    }
    return 0;
  }

  static int OnStreamClosed(nghttp2_session* /*raw*/, int32_t id, uint32_t /*code*/, void* self) {
    static_cast<Session*>(self)->streams_.erase(id);
    return 0;
  }

  const GrpcHandler handler_;
  const std::function<void()> has_output_;
  const std::unique_ptr<nghttp2_session, decltype(&nghttp2_session_del)> session_;
  std::map<int32_t, Stream> streams_;
};

}  // namespace

std::unique_ptr<GrpcSession> GrpcSession::Start(GrpcHandler handler,
                                                std::function<void()> has_output) {
  return std::make_unique<Session>(std::move(handler), std::move(has_output));
}

}  // namespace mooring::kubelet
