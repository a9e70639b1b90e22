#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/util/descriptor.h"

namespace mooring::base {

// Makes the directory if need be, and locks it against every other caller, in this process or
// another, until the result is closed. Leaves no file. FailedPrecondition if it is held. Blocks.
absl::StatusOr<Descriptor> LockDirectory(const std::string& path, int mode);

}  // namespace mooring::base
