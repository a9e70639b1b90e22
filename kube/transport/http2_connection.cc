#include "kube/transport/http2_connection.h"

#include "nghttp2/nghttp2.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "kube/transport/flow_window.h"
#include "kube/transport/session_memory.h"

namespace mooring::kube {
namespace {

// The server can show progress only for whole frames, so on a slow link ours must be small.
constexpr size_t kMaxDataFrameSize = size_t{4} << 10;
constexpr size_t kFrameHeaderSize = 9;
constexpr uint32_t kMaxHeaderSize = 64 << 10;
// A long list must not keep the loop from other nodes' heartbeats.
constexpr int kReadsPerTurn = 16;

absl::string_view View(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

nghttp2_nv Field(std::string& name, std::string& value) {
  return {reinterpret_cast<uint8_t*>(name.data()), reinterpret_cast<uint8_t*>(value.data()),
          name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

// nghttp2 never puts a :path in the HPACK table, so every heartbeat would spell out the same one.
// It does index this name, which has the same length and is too odd for it to compress. The name is
// spelt out only while the table has no entry with it, and is then corrected on its way out.
constexpr char kIndexedPath[] = "^path";

// `frame` is one that nghttp2 has made, of any type but DATA.
void AppendWithPathCorrected(absl::string_view frame, std::string& output) {
  // Before the first field's name come the frame's header, changes of the table's size and the
  // field's first byte. The name follows its length.
  const size_t name = frame.substr(0, 24).find(absl::StrCat("\5", kIndexedPath));
  absl::StrAppend(&output, frame);
  if (name != absl::string_view::npos) output[output.size() - frame.size() + name + 1] = ':';
}

// Drives nghttp2 over a ByteStream. Its callbacks only queue events. Those are delivered after it
// has returned, so that a reader may do anything, even destroy the connection.
//
// Each body has a FlowWindow, which keeps a large one from delaying other streams. A reply is held
// to its window by HTTP/2 flow control. A request sends one window and then a ping, and waits for
// the answer before it sends more.
class Http2Session : public std::enable_shared_from_this<Http2Session> {
 public:
  Http2Session(base::Loop& loop, std::unique_ptr<ByteStream> stream, std::string authority,
               uint32_t table_size)
      : loop_(loop),
        started_(loop.Mono()),
        stream_(std::move(stream)),
        authority_(std::move(authority)),
        index_headers_(table_size > 0),
        session_(NewSession(table_size), nghttp2_session_del),
        waker_(loop, [this] { Pump(); }) {
    const std::array<nghttp2_settings_entry, 4> settings = {
        {{NGHTTP2_SETTINGS_HEADER_TABLE_SIZE, table_size},
         {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
         {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, FlowWindow::kMinSize},
         {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, kMaxHeaderSize}}};
    nghttp2_submit_settings(session_.get(), NGHTTP2_FLAG_NONE, settings.data(), settings.size());
    nghttp2_session_set_local_window_size(session_.get(), NGHTTP2_FLAG_NONE, 0,
                                          FlowWindow::kMaxSize);
    waker_.Soon();
  }

  base::MonoTime last_received() const { return stream_ ? stream_->last_received() : started_; }

  bool open() const {
    return stream_ && nghttp2_session_check_request_allowed(session_.get()) != 0;
  }

  bool has_room() const {
    return calls_.size() < nghttp2_session_get_remote_settings(
                               session_.get(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  }

  base::Handle Send(WireRequest request, WireReader reader) {
    int32_t id = open() ? Submit(request) : -1;
    if (id < 0) {
      id = --last_unsent_id_;
      QueueEnd(id, absl::AbortedError("the connection is closing"));
    }
    calls_[id] = std::make_shared<Call>(std::move(reader), std::move(request.body),
                                        FlowWindow(loop_.Mono()), FlowWindow(loop_.Mono()));
    waker_.Soon();
    return base::Handle([weak = weak_from_this(), id] {
      if (const auto self = weak.lock()) self->Forget(id);
    });
  }

  base::Handle Ping(std::function<void()> answered) {
    return SendPing([this, sent = loop_.Mono(), answered = std::move(answered)] {
      round_trip_ = loop_.Mono() - sent;
      answered();
    });
  }

  // Closes the stream. No callback follows, though one may be running.
  void Close() {
    closed_ = true;
    stream_.reset();
  }

 private:
  struct Call {
    WireReader reader;
    std::string body;
    FlowWindow upload;
    FlowWindow download;
    base::Handle upload_ping;  // Set while the upload waits for its window to get through.
    size_t body_sent = 0;
    bool sent = false;  // The server may have seen it.
    int status = 0;
    HttpFields headers;
    size_t header_size = 0;
    bool answered = false;  // Its final headers have come.
  };

  base::Handle SendPing(std::function<void()> answered) {
    if (!stream_) return {};
    const uint64_t id = ++last_ping_;
    nghttp2_submit_ping(session_.get(), NGHTTP2_FLAG_NONE, reinterpret_cast<const uint8_t*>(&id));
    waker_.Soon();
    return pong_.Subscribe([id, answered = std::move(answered)](uint64_t acknowledged) {
      if (acknowledged == id) answered();
    });
  }

  static Http2Session& Of(void* self) { return *static_cast<Http2Session*>(self); }

  nghttp2_session* NewSession(uint32_t table_size) {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, OnHeader);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, OnFrame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnData);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, OnSent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, OnStreamClosed);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, WriteBody);
    nghttp2_session* session = nullptr;
    nghttp2_mem memory = memory_.functions();
    nghttp2_option* option = nullptr;
    nghttp2_option_new(&option);
    nghttp2_option_set_max_deflate_dynamic_table_size(option, table_size);
    nghttp2_session_client_new3(&session, callbacks, this, option, &memory);
    memory_.UseHeapFromNowOn();
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return session;
  }

  int32_t Submit(WireRequest& request) {
    // A query usually holds a resource version, and so is never sent again.
    const bool index_path = index_headers_ && !absl::StrContains(request.target, '?');
    HttpFields pseudo = {{index_path ? kIndexedPath : ":path", request.target},
                         {":method", request.method},
                         {":scheme", "https"},
                         {":authority", authority_}};
    if (!request.body.empty()) {
      request.headers.emplace_back("content-length", absl::StrCat(request.body.size()));
    }
    std::vector<nghttp2_nv> fields;
    fields.reserve(pseudo.size() + request.headers.size());
    for (auto& [name, value] : pseudo) fields.push_back(Field(name, value));
    for (auto& [name, value] : request.headers) fields.push_back(Field(name, value));
    const nghttp2_data_provider body{.read_callback = MeasureBody};
    return nghttp2_submit_request(session_.get(), nullptr, fields.data(), fields.size(),
                                  request.body.empty() ? nullptr : &body, nullptr);
  }

  // Returns null for a call that has ended or been cancelled.
  std::shared_ptr<Call> Find(int32_t id) const {
    const auto it = calls_.find(id);
    return it == calls_.end() ? nullptr : it->second;
  }

  void Forget(int32_t id) {
    const auto node = calls_.extract(id);
    if (!node || id < 0 || !stream_) return;
    if (node.mapped()->sent && nghttp2_session_find_stream(session_.get(), id) == nullptr) return;
    nghttp2_submit_rst_stream(session_.get(), NGHTTP2_FLAG_NONE, id, NGHTTP2_CANCEL);
    waker_.Soon();
  }

  // Decides the size of the next DATA frame, which WriteBody then writes. That keeps bodies out of
  // nghttp2's frame buffer.
  static ssize_t MeasureBody(nghttp2_session* /*session*/, int32_t id, uint8_t* /*buffer*/,
                             size_t size, uint32_t* flags, nghttp2_data_source* /*source*/,
                             void* self) {
    const auto call = Of(self).Find(id);
    if (!call) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (call->upload.remaining() == 0) {
      if (!call->upload_ping) Of(self).ResumeUploadAfterPing(id, *call);
      return NGHTTP2_ERR_DEFERRED;
    }
    const size_t unsent = call->body.size() - call->body_sent;
    size = std::min({size, unsent, call->upload.remaining(), kMaxDataFrameSize});
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY | (size == unsent ? NGHTTP2_DATA_FLAG_EOF : 0);
    return static_cast<ssize_t>(size);
  }

  static int WriteBody(nghttp2_session* /*session*/, nghttp2_frame* frame, const uint8_t* header,
                       size_t size, nghttp2_data_source* /*source*/, void* self) {
    const auto call = Of(self).Find(frame->hd.stream_id);
    if (!call) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    absl::StrAppend(&Of(self).output_, View(header, kFrameHeaderSize),
                    absl::string_view(call->body).substr(call->body_sent, size));
    call->upload.Use(size);
    call->body_sent += size;
    return 0;
  }

  void ResumeUploadAfterPing(int32_t id, Call& call) {
    call.upload_ping = SendPing([this, id, &call] {
      call.upload_ping.Reset();
      call.upload.Renew(loop_.Mono(), round_trip_);
      nghttp2_session_resume_data(session_.get(), id);
      waker_.Soon();
    });
  }

  void DeliverData(int32_t id, absl::string_view data) {
    const auto call = Find(id);
    if (!call) return;
    call->download.Use(data.size());
    if (call->download.remaining() == 0) {
      call->download.Renew(loop_.Mono(), round_trip_);
      nghttp2_session_set_local_window_size(session_.get(), NGHTTP2_FLAG_NONE, id,
                                            static_cast<int32_t>(call->download.size()));
    }
    call->reader.data(data);
  }

  static int OnSent(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* self) {
    if (const auto call = Of(self).Find(frame->hd.stream_id)) call->sent = true;
    return 0;
  }

  static int OnHeader(nghttp2_session* /*session*/, const nghttp2_frame* frame, const uint8_t* name,
                      size_t name_size, const uint8_t* value, size_t value_size, uint8_t /*flags*/,
                      void* self) {
    const auto call = Of(self).Find(frame->hd.stream_id);
    if (!call) return 0;
    call->header_size += name_size + value_size;
    if (call->header_size > kMaxHeaderSize) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (View(name, name_size) != ":status") {
      call->headers.emplace_back(View(name, name_size), View(value, value_size));
    } else if (!absl::SimpleAtoi(View(value, value_size), &call->status)) {
      return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return 0;
  }

  static int OnFrame(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* self) {
    Http2Session& session = Of(self);
    const nghttp2_frame_hd& head = frame->hd;
    if (head.type == NGHTTP2_SETTINGS && (head.flags & NGHTTP2_FLAG_ACK) != 0) {
      session.round_trip_ = session.loop_.Mono() - session.started_;
    }
    if (head.type == NGHTTP2_PING && (head.flags & NGHTTP2_FLAG_ACK) != 0) {
      uint64_t id = 0;
      std::memcpy(&id, frame->ping.opaque_data, sizeof(id));
      session.events_.emplace_back([&session, id] { session.pong_.Emit(id); });
    }
    if (head.type != NGHTTP2_HEADERS && head.type != NGHTTP2_DATA) return 0;
    if (head.type == NGHTTP2_HEADERS) session.QueueHeaders(head.stream_id);
    if ((head.flags & NGHTTP2_FLAG_END_STREAM) != 0) session.QueueEnd(head.stream_id, {});
    return 0;
  }

  static int OnData(nghttp2_session* /*session*/, uint8_t /*flags*/, int32_t id,
                    const uint8_t* bytes, size_t size, void* self) {
    // The bytes lie in the buffer of Receive, which delivers them before it reads again.
    Of(self).events_.emplace_back(
        [&session = Of(self), id, data = View(bytes, size)] { session.DeliverData(id, data); });
    return 0;
  }

  static int OnStreamClosed(nghttp2_session* /*session*/, int32_t id, uint32_t code, void* self) {
    const auto call = Of(self).Find(id);
    if (!call) return 0;
    // nghttp2 gives this code also to the streams that a GOAWAY leaves out.
    const bool refused = code == NGHTTP2_REFUSED_STREAM && !call->answered;
    Of(self).QueueEnd(id, {refused ? absl::StatusCode::kAborted : absl::StatusCode::kUnavailable,
                           absl::StrCat("the request was reset: ", nghttp2_http2_strerror(code))});
    return 0;
  }

  void QueueHeaders(int32_t id) {
    const auto call = Find(id);
    if (!call) return;
    HttpFields fields = std::exchange(call->headers, {});
    if (call->status < 200) return;
    events_.emplace_back([this, id, trailers = call->answered, fields = std::move(fields)] {
      const auto call = Find(id);
      if (!call) return;
      if (!trailers) return call->reader.headers(call->status, fields);
      if (call->reader.trailers) call->reader.trailers(fields);
    });
    call->answered = true;
  }

  // If a call is ended twice, its reader hears only of the first.
  void QueueEnd(int32_t id, absl::Status status) {
    events_.emplace_back([this, id, status = std::move(status)] {
      const auto call = Find(id);
      Forget(id);
      if (call) call->reader.done(status);
    });
  }

  void Deliver() {
    for (const auto& event : std::exchange(events_, {})) {
      if (!closed_) event();
    }
  }

  void Pump() {
    const auto self = shared_from_this();
    Flush();
    Deliver();
    for (int i = 0; stream_ && !awaiting_; ++i) {
      if (i == kReadsPerTurn) return waker_.Soon();
      Receive();
      Flush();
      Deliver();
    }
  }

  void Receive() {
    std::array<char, size_t{16} << 10> buffer;  // NOLINT(*-member-init): Read fills it.
    const absl::StatusOr<size_t> size = stream_->Read(absl::MakeSpan(buffer));
    if (!size.ok()) return Fail(size.status().message());
    if (*size == 0) {
      awaiting_ = true;
      return stream_->WhenReadable([this] {
        awaiting_ = false;
        Pump();
      });
    }
    const ssize_t result = nghttp2_session_mem_recv(
        session_.get(), reinterpret_cast<const uint8_t*>(buffer.data()), *size);
    if (result < 0) Fail(nghttp2_strerror(static_cast<int>(result)));
    Deliver();
  }

  // Sends all that is ready in one write, so that small frames share a TLS record.
  void Flush() {
    if (!stream_) return;
    const uint8_t* bytes = nullptr;
    ssize_t size = 0;
    while ((size = nghttp2_session_mem_send(session_.get(), &bytes)) > 0) {
      AppendWithPathCorrected(View(bytes, size), output_);
    }
    if (!output_.empty()) stream_->Write(std::exchange(output_, {}));
    if (size < 0) return Fail(nghttp2_strerror(static_cast<int>(size)));
    if (nghttp2_session_want_read(session_.get()) == 0) Fail("the HTTP/2 session has ended");
  }

  void Fail(absl::string_view why) {
    stream_.reset();
    for (const auto& [id, call] : calls_) {
      QueueEnd(id, call->sent ? absl::UnavailableError(why) : absl::AbortedError(why));
    }
  }

  base::Loop& loop_;
  const base::MonoTime started_;
  absl::Duration round_trip_;           // From our SETTINGS, or from the latest call of Ping.
  std::unique_ptr<ByteStream> stream_;  // Null once the connection has failed.
  const std::string authority_;
  const bool index_headers_;
  std::string output_;  // Empty except during Flush.
  SessionMemory memory_;
  const std::unique_ptr<nghttp2_session, decltype(&nghttp2_session_del)> session_;
  std::map<int32_t, std::shared_ptr<Call>> calls_;
  int32_t last_unsent_id_ = 0;  // Calls that never get a stream have negative ids.
  uint64_t last_ping_ = 0;
  base::Signal<uint64_t> pong_;
  std::vector<std::function<void()>> events_;
  bool awaiting_ = false;
  bool closed_ = false;
  base::Waker waker_;
};

// The owner's handle to a session. If a reader destroys it, the session lives until that call
// returns.
class Http2Connection final : public Connection {
 public:
  explicit Http2Connection(std::shared_ptr<Http2Session> session) : session_(std::move(session)) {}
  ~Http2Connection() override { session_->Close(); }

  base::Handle Send(WireRequest request, WireReader reader) override {
    return session_->Send(std::move(request), std::move(reader));
  }
  base::Handle Ping(std::function<void()> answered) override {
    return session_->Ping(std::move(answered));
  }
  bool open() const override { return session_->open(); }
  bool has_room() const override { return session_->has_room(); }
  base::MonoTime last_received() const override { return session_->last_received(); }

 private:
  const std::shared_ptr<Http2Session> session_;
};

}  // namespace

std::unique_ptr<Connection> StartHttp2(base::Loop& loop, std::unique_ptr<ByteStream> stream,
                                       std::string authority, bool index_headers) {
  return std::make_unique<Http2Connection>(
      std::make_shared<Http2Session>(loop, std::move(stream), std::move(authority),
                                     index_headers ? NGHTTP2_DEFAULT_HEADER_TABLE_SIZE : 0));
}

}  // namespace mooring::kube
