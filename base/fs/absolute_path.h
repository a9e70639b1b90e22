#pragma once

#include <unistd.h>

#include <array>
#include <climits>
#include <string>

#include "absl/strings/string_view.h"
#include "base/fs/files.h"

namespace mooring::base {

// `path` from the working directory. It stays as it is if it is empty, or that directory is gone.
inline std::string AbsolutePath(absl::string_view path) {
  std::array<char, PATH_MAX> directory;
  if (path.empty() || getcwd(directory.data(), directory.size()) == nullptr) {
    return std::string(path);
  }
  return JoinPath(directory.data(), path);
}

}  // namespace mooring::base
