#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "absl/status/statusor.h"

namespace mooring::kubelet {

// Distinguishes a socket from a later one at the same path. The inode number alone would not, since
// it is reused at once.
struct SocketIdentity {
  uint64_t inode = 0;
  int64_t made_nanos = 0;
  bool operator==(const SocketIdentity&) const = default;
};

struct PluginSockets {
  std::map<std::string, SocketIdentity> sockets;
  std::set<std::string> directories;  // The registry's subdirectories, at any depth.
};

// Searches the registry and its subdirectories, and makes the registry if it is missing. It skips
// names that begin with a dot, and follows only those links that lead to sockets. Blocks.
absl::StatusOr<PluginSockets> FindPluginSockets(const std::string& registry);

}  // namespace mooring::kubelet
