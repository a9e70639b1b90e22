#include "kube/transport/tcp_stream.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>
#include <utility>
#include "boost/asio/posix/stream_descriptor.hpp"

#include "base/event/asio_loop.h"
#include "base/util/descriptor.h"

namespace mooring::kube {
namespace {

using Socket = boost::asio::posix::stream_descriptor;

// This is far above the size of any request, so it is reached only if the peer has stopped reading.
constexpr size_t kMaxUnsent = size_t{64} << 20;

void SetOptions(int fd) {
  const auto set = [fd](int level, int option, int value) {
    setsockopt(fd, level, option, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  // A watch over HTTP/1.1 has no pings. Probes keep its entry in a NAT alive, and end it after a
  // minute if the peer has gone.
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_KEEPCNT, 3);
}

class TcpStream final : public ByteStream {
 public:
  TcpStream(base::RealLoop& loop, std::vector<std::string> addresses, int port)
      : loop_(loop), socket_(base::IoContext(loop)), untried_(std::move(addresses)), port_(port) {
    ConnectNext(EDESTADDRREQ);
  }

  TcpStream(base::RealLoop& loop, base::Descriptor connected)
      : loop_(loop), socket_(base::IoContext(loop)), last_received_(loop.Mono()) {
    error_ = Assign(connected);
    connected_ = error_ == 0;
  }

  absl::StatusOr<size_t> Read(absl::Span<char> buffer) override {
    if (connected_) {
      // Read even after a failed write, because the peer's last bytes explain more than EPIPE.
      const ssize_t size = recv(socket_.native_handle(), buffer.data(), buffer.size(), 0);
      if (size > 0) {
        last_received_ = loop_.Mono();
        return size;
      }
      if (size == 0) return absl::UnavailableError(kClosedByPeer);
      if (errno != EAGAIN) error_ = errno;
    }
    if (error_ == 0) return 0;
    return absl::UnavailableError(std::system_category().message(error_));
  }

  void Write(absl::string_view bytes) override {
    if (error_ != 0) return;
    if (unsent_.size() > kMaxUnsent) return Fail(ENOBUFS);
    const bool idle = connected_ && unsent_.empty();
    unsent_.append(bytes.data(), bytes.size());
    if (idle) Flush();
  }

  void WhenReadable(std::function<void()> ready) override {
    ready_ = std::move(ready);
    if (connected_) Await(Socket::wait_read, &TcpStream::Wake);
  }

  base::MonoTime last_received() const override { return last_received_; }

 private:
  void Await(Socket::wait_type what, void (TcpStream::*step)()) {
    socket_.async_wait(what, [this, step, alive = std::weak_ptr(alive_)](const auto& /*error*/) {
      if (!alive.expired()) (this->*step)();
    });
  }

  void Wake() {
    const std::function<void()> ready = std::exchange(ready_, nullptr);
    if (ready) ready();
  }

  void ConnectNext(int error) {
    while (!untried_.empty()) {
      error = Begin(untried_.front());
      untried_.erase(untried_.begin());
      if (error == 0) return Await(Socket::wait_write, &TcpStream::OnConnectEnded);
    }
    error_ = error;
    Wake();
  }

  // Returns an errno. Asio's own sockets would be inherited by an embedder's child processes.
  int Begin(const std::string& address) {
    const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(address.c_str(), std::to_string(port_).c_str(), &hints, &found) != 0) {
      return EINVAL;
    }
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> peer(found, freeaddrinfo);
    base::Descriptor fd(socket(peer->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!fd) return errno;
    SetOptions(fd.get());
    if (connect(fd.get(), peer->ai_addr, peer->ai_addrlen) != 0 && errno != EINPROGRESS) {
      return errno;
    }
    return Assign(fd);
  }

  // Returns an errno.
  int Assign(base::Descriptor& fd) {
    boost::system::error_code error;
    if (socket_.assign(fd.get(), error)) return error.value();
    fd.Release();
    return 0;
  }

  void OnConnectEnded() {
    int error = 0;
    socklen_t size = sizeof(error);
    getsockopt(socket_.native_handle(), SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) {
      const base::Descriptor refused(socket_.release());
      return ConnectNext(error);
    }
    connected_ = true;
    last_received_ = loop_.Mono();
    Flush();
    Wake();
  }

  void Flush() {
    if (unsent_.empty()) return;
    const ssize_t size =
        send(socket_.native_handle(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (size < 0 && errno != EAGAIN) return Fail(errno);
    // Copying the rest frees the buffer, so that an idle connection holds none.
    if (size > 0) unsent_.substr(size).swap(unsent_);
    if (!unsent_.empty()) Await(Socket::wait_write, &TcpStream::Flush);
  }

  // The shutdown wakes the reader.
  void Fail(int error) {
    error_ = error;
    unsent_.clear();
    shutdown(socket_.native_handle(), SHUT_RDWR);
  }

  const base::Loop& loop_;
  Socket socket_;
  std::vector<std::string> untried_;
  const int port_ = 0;
  bool connected_ = false;
  base::MonoTime last_received_;
  int error_ = 0;
  std::string unsent_;
  std::function<void()> ready_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace

std::unique_ptr<ByteStream> ConnectTcp(base::RealLoop& loop, std::vector<std::string> addresses,
                                       int port) {
  return std::make_unique<TcpStream>(loop, std::move(addresses), port);
}

std::unique_ptr<ByteStream> AdoptSocket(base::RealLoop& loop, base::Descriptor socket) {
  return std::make_unique<TcpStream>(loop, std::move(socket));
}

}  // namespace mooring::kube
