#include "kubelet/cli/systemd.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "base/util/descriptor.h"

namespace mooring::cli {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

void NotifySystemd(const std::string& state) {
  std::string path = Variable("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() > sizeof(address.sun_path)) return;
  if (path[0] == '@') path[0] = '\0';
  path.copy(address.sun_path, path.size());
  const base::Descriptor fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sendto(fd.get(), state.data(), state.size(), MSG_NOSIGNAL, reinterpret_cast<sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + path.size());
}

std::optional<absl::Duration> SystemdInterval() {
  if (Variable("NOTIFY_SOCKET").empty()) return std::nullopt;
  const absl::Duration usual = absl::Seconds(10);
  int64_t watchdog = 0;
  if (!absl::SimpleAtoi(Variable("WATCHDOG_USEC"), &watchdog) || watchdog <= 0) return usual;
  return std::min(usual, absl::Microseconds(watchdog) / 2);
}

}  // namespace mooring::cli
