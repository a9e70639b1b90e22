#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "nodestatus/machine/host.h"

namespace mooring::nodestatus {

// Questions to the kernel over rtnetlink. Answers are read piece by piece, so a table may have any
// size. Both calls block.
absl::StatusOr<std::vector<InterfaceAddress>> ListInterfaceAddresses();
absl::StatusOr<std::vector<DefaultRoute>> ListDefaultRoutes();

}  // namespace mooring::nodestatus
