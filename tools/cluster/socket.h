#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/util/descriptor.h"

// Blocking TCP sockets. `address` is an IP address.
namespace mooring::cluster {

absl::StatusOr<base::Descriptor> Connect(const std::string& address, int port);
absl::StatusOr<base::Descriptor> Listen(const std::string& address, int port);

}  // namespace mooring::cluster
