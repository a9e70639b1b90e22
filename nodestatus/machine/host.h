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
};

struct DiskUsage {
  int64_t bytes = 0;
  int64_t bytes_available = 0;
  int64_t inodes = 0;
  int64_t inodes_free = 0;
};

// What a machine says of itself, beside the files of /proc, /sys and /etc. Every call may block, so
// call it off the loop; any thread will do.
class Host {
 public:
  virtual ~Host() = default;

  virtual int CpuCount() = 0;
  // Of the interfaces that are up.
  virtual absl::StatusOr<std::vector<InterfaceAddress>> Interfaces() = 0;
  virtual absl::StatusOr<std::vector<base::IpAddress>> LookUp(const std::string& name) = 0;
  virtual absl::StatusOr<DiskUsage> Disk(const std::string& path) = 0;
};

std::shared_ptr<Host> RealHost();

}  // namespace mooring::nodestatus
