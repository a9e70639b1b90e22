#include "nodestatus/machine/host.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/fs/files.h"
#include "nodestatus/machine/netlink.h"

namespace mooring::nodestatus {
namespace {

std::optional<base::IpAddress> IpOf(const sockaddr* address) {
  const auto from = [](const auto& ip) {
    return base::IpAddress::FromBytes({reinterpret_cast<const char*>(&ip), sizeof(ip)});
  };
  if (address == nullptr) return std::nullopt;
  if (address->sa_family == AF_INET)
    return from(reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
  if (address->sa_family == AF_INET6)
    return from(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  return std::nullopt;
}

class LinuxHost final : public Host {
 public:
  int CpuCount() override { return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); }

  absl::StatusOr<std::vector<InterfaceAddress>> Interfaces() override {
    return ListInterfaceAddresses();
  }

  absl::StatusOr<std::vector<DefaultRoute>> DefaultRoutes() override { return ListDefaultRoutes(); }

  absl::StatusOr<std::vector<base::IpAddress>> LookUp(const std::string& name) override {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* list = nullptr;
    if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &list); error != 0) {
      const bool unknown = error == EAI_NONAME || error == EAI_NODATA;
      return absl::Status(unknown ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
                          absl::StrCat(name, ": ", gai_strerror(error)));
    }
    std::vector<base::IpAddress> found;
    for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
      if (const auto ip = IpOf(entry->ai_addr)) found.push_back(*ip);
    }
    freeaddrinfo(list);
    return found;
  }

  absl::StatusOr<DiskUsage> Disk(const std::string& path) override {
    struct statvfs disk{};
    if (statvfs(path.c_str(), &disk) != 0) {
      // A directory that does not exist yet will be on its parent's file system.
      if (errno == ENOENT && base::DirName(path) != path) return Disk(base::DirName(path));
      return absl::ErrnoToStatus(errno, path);
    }
    return DiskUsage{.bytes = static_cast<int64_t>(disk.f_blocks * disk.f_frsize),
                     .bytes_available = static_cast<int64_t>(disk.f_bavail * disk.f_frsize),
                     .inodes = static_cast<int64_t>(disk.f_files),
                     .inodes_free = static_cast<int64_t>(disk.f_ffree)};
  }
};

}  // namespace

std::shared_ptr<Host> RealHost() { return std::make_shared<LinuxHost>(); }

}  // namespace mooring::nodestatus
