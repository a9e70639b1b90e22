#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace mooring::kube {

// Returns the end of what a credential plugin wrote to stderr, as one printable line. It redacts
// the `known_secrets`, PEM blocks, and words that look like tokens, since a plugin that traces its
// own work prints those too.
std::string SummarizeStderr(absl::string_view text, const std::vector<std::string>& known_secrets);

}  // namespace mooring::kube
