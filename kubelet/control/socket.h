#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/util/descriptor.h"

// The control API's Unix socket. Functions that touch the disk block.
namespace mooring::kubelet::control {

// The directory that holds the socket and the saved reports.
std::string Directory(const std::string& root_dir);
std::string SocketPath(const std::string& root_dir);

// Tells one file from another that later has the same path.
struct FileId {
  dev_t device = 0;
  ino_t inode = 0;
  bool operator==(const FileId&) const = default;
};

// An agent's hold on the directory and on the socket's name.
struct Claim {
  std::shared_ptr<const base::Descriptor> directory_lock;
  std::optional<FileId> socket_file;
};

struct Listener {
  Claim claim;
  base::Descriptor new_socket;  // Empty if the socket of the previous claim is still in place.
};

// Makes sure that this agent listens on the socket's path. It locks the directory, closes it to
// other users, and replaces a socket that an earlier run left. `previous` is empty the first time.
absl::StatusOr<Listener> Listen(const std::string& root_dir, Claim previous);

// Returns a non-blocking connection. NotFound means that nothing listens.
absl::StatusOr<base::Descriptor> Connect(const std::string& root_dir);

// Whether a process holds base::LockDirectory's lock on `directory`. It never takes the lock, which
// could stop an agent from starting.
bool IsLocked(const std::string& directory);

}  // namespace mooring::kubelet::control
