#pragma once

#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "base/fs/files.h"

namespace mooring::base {

// Reads a token's PIN, and sees to it that a wrong one is tried only once, since tokens lock after
// a few. A process never offers the same refused PIN again. A later process does not offer the same
// version of the file, which it knows from a record that holds nothing derived from the PIN.
class PinFile {
 public:
  // `record` is the path of that record, or "" to keep none.
  PinFile(std::string path, std::shared_ptr<Files> files, std::string record);

  absl::StatusOr<std::string> Read();
  // Says that the token has refused what Read last returned. Returns the error to show.
  absl::Status MarkRefused();

 private:
  absl::Status Refusal() const;

  const std::string path_;
  const std::shared_ptr<Files> files_;
  const std::string record_;
  std::string last_hash_;
  std::string last_version_;
  std::set<std::string> refused_hashes_;
};

}  // namespace mooring::base
