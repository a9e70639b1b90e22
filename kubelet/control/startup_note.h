#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/util/descriptor.h"

// How an agent that is stuck before it has a control socket tells `mooring status` why. Both
// functions block.
namespace mooring::kubelet::control {

// Leaves `text` under the root directory. It counts until the result is closed or the process ends.
absl::StatusOr<base::Descriptor> PostStartupNote(const std::string& root_dir,
                                                 const std::string& text);

// Returns the note of an agent that is still stuck, if there is one.
std::optional<std::string> ReadStartupNote(const std::string& root_dir);

}  // namespace mooring::kubelet::control
