#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"

namespace mooring::base {

// Reads the files off the loop and calls `changed` with one result per path: once at first, then
// whenever a result differs. Notices edits, renames, files that appear, and moved link targets.
Handle FollowFiles(Env& env, std::vector<std::string> paths,
                   std::function<void(const std::vector<absl::StatusOr<std::string>>&)> changed);

}  // namespace mooring::base
