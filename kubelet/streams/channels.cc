#include "kubelet/streams/channels.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kubelet/streams/spdy.h"

namespace mooring::kubelet::streams {
namespace {

// Output goes in frames of at most this size, so that one channel cannot hold up the others.
constexpr size_t kMaxFrameBytes = size_t{32} << 10;

// Calls `send` for each frame's worth of `data`, and once if that is empty.
template <typename SendFrame>
bool InFrames(Connection& connection, absl::string_view data, SendFrame send) {
  do {
    if (!send(data.substr(0, kMaxFrameBytes))) return false;
    connection.NoteActivity();
    data.remove_prefix(std::min(data.size(), kMaxFrameBytes));
  } while (!data.empty());
  return true;
}

class SpdyChannels final : public Channels {
 public:
  SpdyChannels(std::shared_ptr<Connection> connection, std::unique_ptr<WebSocket> tunnel)
      : connection_(std::move(connection)), tunnel_(std::move(tunnel)) {}

  std::optional<Event> Next() override {
    using Type = SpdyEvent::Type;
    while (true) {
      absl::StatusOr<std::optional<SpdyEvent>> next = decoder_.Next(input_);
      if (!next.ok() || (!*next && !ReadMore())) return std::nullopt;
      if (!*next) continue;
      SpdyEvent& event = **next;
      switch (event.type) {
        case Type::kOpen:
          return Event{Event::Type::kOpen, event.id, event.fin, std::move(event.headers)};
        case Type::kData:
          return Event{.channel = event.id, .last = event.fin, .data = event.data};
        case Type::kReset:
          return Event{Event::Type::kReset, event.id, /*last=*/true};
        case Type::kPing:
          // The reader must not wait behind output that the client is slow to take.
          if (event.id % 2 == 1) unanswered_ping_ = event.id;
          if (writers_ == 0) AnswerPing();
          break;
        case Type::kGoAway:
          return std::nullopt;
      }
    }
  }

  void Accept(uint32_t channel) override { Write(encoder_.Reply(channel)); }
  void Refuse(uint32_t channel) override { Write(SpdyRefusal(channel)); }
  bool Send(uint32_t channel, absl::string_view data) override {
    return InFrames(*connection_, data,
                    [&](absl::string_view frame) { return Write(SpdyData(channel, frame)); });
  }
  void End(uint32_t channel) override { Write(SpdyData(channel, "", /*fin=*/true)); }
  void EndAll() override {}  // A client closes once each of its streams has ended.

 private:
  bool ReadMore() {
    if (tunnel_) {
      input_ = tunnel_->Read().value_or(WebSocket::Piece()).data;
    } else {
      input_ = {buffer_.data(), connection_->Read(buffer_.data(), buffer_.size())};
    }
    return !input_.empty();
  }

  bool Write(const std::string& frame) {
    ++writers_;
    const bool sent = tunnel_ ? tunnel_->Send(frame) : connection_->Write(frame);
    --writers_;
    AnswerPing();
    return sent;
  }

  void AnswerPing() {
    if (const uint32_t id = unanswered_ping_.exchange(0)) Write(SpdyPing(id));
  }

  const std::shared_ptr<Connection> connection_;
  const std::unique_ptr<WebSocket> tunnel_;
  std::atomic<int> writers_ = 0;
  std::atomic<uint32_t> unanswered_ping_ = 0;
  // Only the route's thread uses these.
  std::array<char, size_t{16} << 10> buffer_{};
  absl::string_view input_;
  SpdyDecoder decoder_;
  SpdyEncoder encoder_;
};

class WebSocketChannels final : public Channels {
 public:
  WebSocketChannels(std::shared_ptr<Connection> connection, std::unique_ptr<WebSocket> socket,
                    bool v5)
      : connection_(std::move(connection)), socket_(std::move(socket)), v5_(v5) {}

  std::optional<Event> Next() override {
    while (std::optional<WebSocket::Piece> piece = socket_->Read()) {
      if (piece->first) {
        channel_ = static_cast<uint8_t>(piece->data.front());
        piece->data.remove_prefix(1);
      }
      if (piece->data.empty()) continue;
      if (!v5_ || channel_ != kCloseSignal) return Event{.channel = channel_, .data = piece->data};
      return Event{.channel = static_cast<uint8_t>(piece->data.front()), .last = true};
    }
    return std::nullopt;
  }

  void Accept(uint32_t /*channel*/) override {}
  void Refuse(uint32_t /*channel*/) override {}
  bool Send(uint32_t channel, absl::string_view data) override {
    const char number = static_cast<char>(channel);
    return InFrames(*connection_, data, [&](absl::string_view frame) {
      return socket_->Send(absl::StrCat(absl::string_view(&number, 1), frame));
    });
  }
  // v5's close signal goes only from the client to the server.
  void End(uint32_t /*channel*/) override {}
  void EndAll() override { socket_->SendClose(); }

 private:
  // A message on this channel holds the number of a channel that has ended.
  static constexpr uint32_t kCloseSignal = 255;

  const std::shared_ptr<Connection> connection_;
  const std::unique_ptr<WebSocket> socket_;
  const bool v5_;
  uint32_t channel_ = 0;  // That of the message that is being read.
};

}  // namespace

std::shared_ptr<Channels> Channels::OverSpdy(std::shared_ptr<Connection> connection,
                                             std::unique_ptr<WebSocket> tunnel) {
  return std::make_shared<SpdyChannels>(std::move(connection), std::move(tunnel));
}

std::shared_ptr<Channels> Channels::OverWebSocket(std::shared_ptr<Connection> connection,
                                                  std::unique_ptr<WebSocket> socket, bool v5) {
  return std::make_shared<WebSocketChannels>(std::move(connection), std::move(socket), v5);
}

}  // namespace mooring::kubelet::streams
