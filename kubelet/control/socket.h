#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/util/descriptor.h"

// The control API's Unix socket. These block.
namespace mooring::kubelet::control {

std::string Directory(const std::string& root_dir);

struct Listener {
  base::Descriptor directory_lock;
  base::Descriptor socket;
};

// Closes the directory to other users, and replaces a socket that an earlier run left.
absl::StatusOr<Listener> Listen(const std::string& root_dir);

// A non-blocking connection. Unavailable if no agent listens.
absl::StatusOr<base::Descriptor> Connect(const std::string& root_dir);

}  // namespace mooring::kubelet::control
