#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fs/files.h"
#include "mooring/options.h"

namespace mooring::kubelet {

// Does the work of OptionsFromFlags, on the given file system.
absl::StatusOr<Options> ReadOptions(base::Files& files, const std::vector<std::string>& args);

// If the flags ask for the help or the version, and not for a node, returns the text to print.
std::optional<std::string> RequestedText(const std::vector<std::string>& args);

// Returns the root directory that the flags name, and reads no file.
std::string RootDirFromFlags(const std::vector<std::string>& args);

// Returns the text of `mooring run --help`.
std::string RunFlagsHelp();

}  // namespace mooring::kubelet
