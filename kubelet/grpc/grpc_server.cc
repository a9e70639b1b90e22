#include "kubelet/grpc/grpc_server.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <list>
#include <string>
#include <utility>

#include "base/event/asio_loop.h"
#include "base/event/waker.h"
#include "base/util/try.h"
#include "boost/asio/posix/stream_descriptor.hpp"

namespace mooring::kubelet {
namespace {

// One client must not keep the loop from the node's heartbeat.
constexpr int kStepsPerTurn = 32;

// A non-blocking socket that calls `ready` when it is worth using again. That may destroy it.
class WatchedSocket {
 public:
  using Stream = boost::asio::posix::stream_descriptor;

  WatchedSocket(base::RealLoop& loop, std::function<void()> ready)
      : stream_(base::IoContext(loop)), state_(std::make_shared<State>(std::move(ready))) {}

  absl::Status Adopt(base::Descriptor socket) {
    boost::system::error_code error;
    if (stream_.assign(socket.get(), error)) {
      return absl::ErrnoToStatus(error.value(), "cannot watch a socket");
    }
    socket.Release();
    return absl::OkStatus();
  }

  int get() { return stream_.native_handle(); }
  void AwaitReadable() { Await(Stream::wait_read, &State::awaits_readable); }
  void AwaitWritable() { Await(Stream::wait_write, &State::awaits_writable); }

 private:
  struct State {
    std::function<void()> ready;
    bool awaits_readable = false;
    bool awaits_writable = false;
  };

  void Await(Stream::wait_type what, bool State::* awaits) {
    if ((*state_).*awaits) return;
    (*state_).*awaits = true;
    stream_.async_wait(what, [weak = std::weak_ptr(state_), awaits](const auto& /*error*/) {
      const std::shared_ptr<State> state = weak.lock();
      if (!state) return;
      (*state).*awaits = false;
      state->ready();
    });
  }

  Stream stream_;
  const std::shared_ptr<State> state_;
};

// Moves bytes between a socket and its session. It takes output from the session only as fast as
// the socket takes it, and reads nothing while the client does not read.
class Connection {
 public:
  // `ended` must destroy the connection.
  Connection(base::RealLoop& loop, GrpcHandler handler, std::function<void(Connection*)> ended)
      : loop_(loop),
        ended_(std::move(ended)),
        last_input_(loop.Mono()),
        waker_(loop, [this] { Pump(); }),
        socket_(loop, [this] { waker_.Soon(); }),
        session_(GrpcSession::Start(std::move(handler), [this] { waker_.Soon(); })) {
    waker_.Soon();
  }

  WatchedSocket& socket() { return socket_; }
  // The connection with the least value is the best one to close.
  std::pair<bool, absl::Duration> importance() const {
    return {session_->has_calls(), last_input_.since_origin};
  }

 private:
  enum class Progress { kMade, kBlocked, kEnded };

  void Pump() {
    Progress progress = Progress::kMade;
    for (int i = 0; i < kStepsPerTurn && progress == Progress::kMade; ++i) progress = Step();
    if (progress == Progress::kMade) waker_.Soon();
    if (progress != Progress::kEnded) return;
    const auto ended = ended_;
    ended(this);
  }

  Progress Step() {
    if (!unsent_.empty()) return Write();
    const absl::StatusOr<absl::string_view> output = session_->NextOutput();
    if (!output.ok()) return Progress::kEnded;
    unsent_ = std::string(*output);
    return unsent_.empty() ? Read() : Write();
  }

  Progress Write() {
    const ssize_t size = send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (size < 0 && errno != EAGAIN) return Progress::kEnded;
    if (size < 0) {
      socket_.AwaitWritable();
      return Progress::kBlocked;
    }
    // Swapping frees the old buffer, so that an idle connection holds none.
    unsent_.substr(size).swap(unsent_);
    return Progress::kMade;
  }

  Progress Read() {
    std::array<char, size_t{16} << 10> buffer;  // NOLINT(*-member-init): recv fills it.
    const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (size < 0 && errno == EAGAIN) {
      socket_.AwaitReadable();
      return Progress::kBlocked;
    }
    if (size <= 0) return Progress::kEnded;
    last_input_ = loop_.Mono();
    const absl::Status status = session_->Receive({buffer.data(), static_cast<size_t>(size)});
    return status.ok() ? Progress::kMade : Progress::kEnded;
  }

  base::Loop& loop_;
  const std::function<void(Connection*)> ended_;
  base::MonoTime last_input_;
  std::string unsent_;
  base::Waker waker_;
  WatchedSocket socket_;
  const std::unique_ptr<GrpcSession> session_;
};

class Acceptor final : public GrpcServer {
 public:
  Acceptor(base::RealLoop& loop, GrpcHandler handler,
           std::function<void(const absl::Status&)> accepted)
      : loop_(loop),
        handler_(std::move(handler)),
        accepted_(std::move(accepted)),
        waker_(loop, [this] { Accept(); }) {}

  absl::Status Listen(base::Descriptor socket) override {
    auto listener = std::make_unique<WatchedSocket>(loop_, [this] { waker_.Soon(); });
    MOORING_TRY(listener->Adopt(std::move(socket)));
    listener_ = std::move(listener);
    listener_->AwaitReadable();
    return absl::OkStatus();
  }

 private:
  void Accept() {
    base::Descriptor socket(
        accept4(listener_->get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    const int error = errno;
    const bool nobody_waits = !socket && error == EAGAIN;
    absl::Status status;
    if (socket) {
      status = Add(std::move(socket));
    } else if (!nobody_waits) {
      status = absl::ErrnoToStatus(error, "cannot accept a connection");
    }
    accepted_(status);
    if (status.ok()) return listener_->AwaitReadable();
    // The process is short of descriptors or memory, and an idle connection holds both.
    const auto least = LeastImportant();
    if (least != connections_.end() && !least->importance().first) connections_.erase(least);
    waker_.After(absl::Milliseconds(100));
  }

  absl::Status Add(base::Descriptor socket) {
    if (connections_.size() >= kMaxConnections) connections_.erase(LeastImportant());
    Connection& added = connections_.emplace_back(loop_, handler_, [this](Connection* ended) {
      connections_.remove_if([ended](const Connection& other) { return &other == ended; });
    });
    absl::Status status = added.socket().Adopt(std::move(socket));
    if (!status.ok()) connections_.pop_back();
    return status;
  }

  std::list<Connection>::iterator LeastImportant() {
    return std::ranges::min_element(connections_, {}, &Connection::importance);
  }

  base::RealLoop& loop_;
  const GrpcHandler handler_;
  const std::function<void(const absl::Status&)> accepted_;
  base::Waker waker_;
  std::unique_ptr<WatchedSocket> listener_;
  std::list<Connection> connections_;
};

}  // namespace

std::unique_ptr<GrpcServer> GrpcServer::Start(base::RealLoop& loop, GrpcHandler handler,
                                              std::function<void(const absl::Status&)> accepted) {
  return std::make_unique<Acceptor>(loop, std::move(handler), std::move(accepted));
}

}  // namespace mooring::kubelet
