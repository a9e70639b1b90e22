#pragma once

#include "absl/strings/cord.h"
#include "absl/strings/string_view.h"

namespace mooring::base {

// Cord's own constructor from a temporary string is a template in Abseil's compiled library, whose
// name clang 18 and GCC mangle differently. Avoiding it lets either compiler use Debian's Abseil.
inline absl::Cord ToCord(absl::string_view bytes) { return absl::Cord(bytes); }

}  // namespace mooring::base
