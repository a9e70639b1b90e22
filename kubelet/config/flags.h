#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fs/files.h"
#include "mooring/options.h"

namespace mooring::kubelet {

// OptionsFromFlags over the given file system.
absl::StatusOr<Options> ReadOptions(base::Files& files, const std::vector<std::string>& args);

// The text of `mooring run --help`.
std::string RunFlagsHelp();

}  // namespace mooring::kubelet
