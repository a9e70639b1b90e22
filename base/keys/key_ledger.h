#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "base/fs/files.h"

// A directory's record of the keys that were made for it and not yet destroyed. Each key has a file
// mooring-key-NAME, which holds the location of its store. These functions block.
namespace mooring::base {

using KeyLocations = std::map<std::string, std::string>;  // By the key's name.

absl::Status RecordKey(Files& files, const std::string& directory, const std::string& name,
                       const std::string& location);
absl::Status ForgetKey(Files& files, const std::string& directory, const std::string& name);
absl::StatusOr<KeyLocations> RecordedKeys(Files& files, const std::string& directory);

// Leaves those of `keys` that no certificate or key file in the directory mentions.
absl::Status DropMentionedKeys(Files& files, const std::string& directory, KeyLocations& keys);

}  // namespace mooring::base
