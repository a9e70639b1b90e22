#include "base/http/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/net/ip.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kKeepAliveSeconds = 30;
// Without this limit the kernel would copy megabytes of a response for each client that reads
// slowly.
constexpr int kMaxUnsentBytes = 64 << 10;

class SocketAddress {
 public:
  static absl::StatusOr<SocketAddress> Parse(const std::string& host, int port) {
    const std::optional<IpAddress> ip = IpAddress::Parse(host);
    if (!ip || port < 0 || port > 65535) {
      return absl::InvalidArgumentError(
          absl::StrCat(JoinHostPort(host, port), " is not an IP address and a port"));
    }
    SocketAddress address;
    address.is_v4_ = ip->is_v4();
    address.v4_ = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.v6_ = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    std::memcpy(ip->is_v4() ? static_cast<void*>(&address.v4_.sin_addr) : &address.v6_.sin6_addr,
                ip->bytes().data(), ip->bytes().size());
    return address;
  }

  Descriptor NewSocket() const {
    return Descriptor(socket(is_v4_ ? AF_INET : AF_INET6, SOCK_STREAM | kSocketFlags, 0));
  }
  sockaddr* get() {
    return is_v4_ ? reinterpret_cast<sockaddr*>(&v4_) : reinterpret_cast<sockaddr*>(&v6_);
  }
  socklen_t size() const { return is_v4_ ? sizeof v4_ : sizeof v6_; }
  int port() const { return ntohs(is_v4_ ? v4_.sin_port : v6_.sin6_port); }

 private:
  bool is_v4_ = true;
  sockaddr_in v4_{};
  sockaddr_in6 v6_{};
};

std::string AddressOf(const sockaddr_storage& peer) {
  const auto text = [](const auto& raw) {
    return IpAddress::FromBytes({reinterpret_cast<const char*>(&raw), sizeof raw})->ToString();
  };
  return peer.ss_family == AF_INET ? text(reinterpret_cast<const sockaddr_in&>(peer).sin_addr)
                                   : text(reinterpret_cast<const sockaddr_in6&>(peer).sin6_addr);
}

void SetOption(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

}  // namespace

absl::StatusOr<Listener> ListenTcp(const std::string& host, int port) {
  const std::optional<IpAddress> ip = IpAddress::Parse(host);
  const bool everywhere = host.empty() || (ip && ip->is_unspecified());
  const std::string context = absl::StrCat("cannot listen on ", JoinHostPort(host, port));
  MOORING_ASSIGN(SocketAddress address, SocketAddress::Parse(everywhere ? "::" : host, port));
  Descriptor socket = address.NewSocket();
  if (!socket && everywhere) {
    MOORING_ASSIGN(address, SocketAddress::Parse("0.0.0.0", port));
    socket = address.NewSocket();
  }
  if (!socket) return absl::ErrnoToStatus(errno, context);
  SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (everywhere) SetOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  socklen_t size = address.size();
  if (bind(socket.get(), address.get(), size) != 0 || listen(socket.get(), SOMAXCONN) != 0 ||
      getsockname(socket.get(), address.get(), &size) != 0) {
    return absl::ErrnoToStatus(errno, context);
  }
  return Listener{std::move(socket), address.port()};
}

absl::StatusOr<Accepted> AcceptTcp(const Listener& listener) {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  Descriptor socket(
      accept4(listener.socket.get(), reinterpret_cast<sockaddr*>(&peer), &size, kSocketFlags));
  if (!socket) {
    if (errno == EAGAIN || errno == ECONNABORTED) return absl::NotFoundError("no client waits");
    return absl::ErrnoToStatus(errno, "cannot accept a connection");
  }
  SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, kMaxUnsentBytes);
  SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveSeconds);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveSeconds);
  return Accepted{std::move(socket), AddressOf(peer)};
}

absl::StatusOr<Descriptor> ConnectTcp(const std::string& host, int port, Deadline deadline) {
  MOORING_ASSIGN(SocketAddress address, SocketAddress::Parse(host, port));
  Descriptor socket = address.NewSocket();
  int error = socket && connect(socket.get(), address.get(), address.size()) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    if (!AwaitDescriptor(socket.get(), POLLOUT, deadline))
      return absl::DeadlineExceededError("cannot connect in time");
    socklen_t size = sizeof error;
    getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error != 0)
    return absl::UnavailableError(absl::ErrnoToStatus(error, "cannot connect").message());
  return socket;
}

}  // namespace mooring::base
