#pragma once

#include <map>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "mooring/options.h"

namespace mooring::kubelet {

// Maps each field that was set to where it was set: "FILE:LINE" or "--flag".
using Origins = std::map<std::string, std::string>;

// The options while the files and flags are being applied to them.
struct Draft {
  // The kubelet has default eviction thresholds only when it reads a --config file.
  Options options{.eviction_hard = {}};
  Origins origins;
  // The fields and flags that were given but that Mooring does not use, as they were written.
  std::set<std::string> unused;
  // The fields to which a file gave an invalid value. A later file or a flag may still replace it.
  std::map<std::string, absl::Status> invalid;
};

}  // namespace mooring::kubelet
