#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/ip.h"

namespace mooring::nodestatus {

struct InterfaceAddress {
  std::string interface;
  base::IpAddress address;
  bool up = true;  // Whether the interface is administratively up.
};

// A route that the kubelet takes for a default route: its destination is 0.0.0.0 or ::, whatever
// the prefix length, and it is in the main IPv4 table or in any IPv6 table.
struct DefaultRoute {
  std::string interface;
  bool v4 = true;
  bool has_gateway = true;
};

struct DiskUsage {
  int64_t bytes = 0;
  int64_t bytes_available = 0;
  int64_t inodes = 0;
  int64_t inodes_free = 0;
};

// The system calls that describe a machine. The files of /proc, /sys and /etc are read through
// base::Files instead. Every call may block, so it must be made off the loop, on any thread.
class Host {
 public:
  virtual ~Host() = default;

  // The number of CPUs that are online.
  virtual int CpuCount() = 0;
  // The addresses of every interface, in the kernel's order.
  virtual absl::StatusOr<std::vector<InterfaceAddress>> Interfaces() = 0;
  // The default routes, in the kernel's order.
  virtual absl::StatusOr<std::vector<DefaultRoute>> DefaultRoutes() = 0;
  // The addresses of a host name, in the resolver's order. NotFound means that it has none, and
  // Unavailable that the resolver could not tell.
  virtual absl::StatusOr<std::vector<base::IpAddress>> LookUp(const std::string& name) = 0;
  // Describes the file system that holds `path`, or that will hold it once it is made.
  virtual absl::StatusOr<DiskUsage> Disk(const std::string& path) = 0;
};

std::shared_ptr<Host> RealHost();

}  // namespace mooring::nodestatus
