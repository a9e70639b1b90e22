#include "tools/cluster/socket.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/util/try.h"

namespace mooring::cluster {
namespace {

absl::StatusOr<base::Descriptor> Open(const std::string& address, int port,
                                      int (*attach)(int, const sockaddr*, socklen_t)) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    return absl::InvalidArgumentError(absl::StrCat("not an IP address: ", address));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  base::Descriptor fd(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!fd || setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      attach(fd.get(), found->ai_addr, found->ai_addrlen) != 0) {
    const int error = errno;
    return absl::ErrnoToStatus(error, absl::StrCat(address, " port ", port));
  }
  return fd;
}

}  // namespace

absl::StatusOr<base::Descriptor> Connect(const std::string& address, int port) {
  return Open(address, port, connect);
}

absl::StatusOr<base::Descriptor> Listen(const std::string& address, int port) {
  MOORING_ASSIGN(base::Descriptor fd, Open(address, port, bind));
  if (listen(fd.get(), SOMAXCONN) != 0) return absl::ErrnoToStatus(errno, "listen");
  return fd;
}

}  // namespace mooring::cluster
