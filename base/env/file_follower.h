#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"

namespace mooring::base {

// Reads the files off the loop and calls `changed` with one result for each path: once at first,
// and then whenever a result differs. It notices edits, renames, new files and links whose targets
// move.
Handle FollowFiles(Env& env, std::vector<std::string> paths,
                   std::function<void(const std::vector<absl::StatusOr<std::string>>&)> changed);

}  // namespace mooring::base
