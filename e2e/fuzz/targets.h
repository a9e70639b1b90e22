#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace mooring::fuzz {

// A parser of outside input.
struct Target {
  std::string name;
  // Returns whether the parser accepted the input. Throws if one of its properties does not hold.
  bool (*run)(absl::string_view input);
  std::string seed;  // An input that it accepts, from testdata/fuzz/NAME.
};

std::vector<Target> Targets();

// Throws unless the property holds.
inline void Require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

}  // namespace mooring::fuzz
