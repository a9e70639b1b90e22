#pragma once

#include <unistd.h>

#include <array>
#include <climits>
#include <string>

#include "absl/strings/string_view.h"
#include "base/fs/files.h"

namespace mooring::base {

// Resolves `path` against the working directory. It is returned unchanged if it is empty, or if
// that directory no longer exists.
inline std::string AbsolutePath(absl::string_view path) {
  std::array<char, PATH_MAX> directory;
  if (path.empty() || getcwd(directory.data(), directory.size()) == nullptr) {
    return std::string(path);
  }
  return JoinPath(directory.data(), path);
}

}  // namespace mooring::base
