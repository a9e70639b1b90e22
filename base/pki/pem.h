#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace mooring::base {

struct PemBlock {
  std::string label;               // What follows BEGIN.
  std::optional<std::string> der;  // Unset if the block is cut short or is not base64.
  bool encrypted = false;
};

// Returns every block in order, and skips other text.
std::vector<PemBlock> DecodePem(absl::string_view text);
std::string EncodePem(absl::string_view label, absl::string_view der);

}  // namespace mooring::base
