#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/fs/files.h"

// Reads what testdata/0.1.0 records of that release.
namespace mooring::release {

using Row = std::vector<std::string>;

// Returns the words of each line of a list such as "flags.txt", without comments. Throws if the
// list is empty.
std::vector<Row> List(const std::string& name);

// Lays out the files and links that 0.1.0 stored for `node` under `root_dir`.
absl::Status InstallStoredFiles(const std::string& node, base::Files& files,
                                const std::string& root_dir);

}  // namespace mooring::release
