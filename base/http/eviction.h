#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include "absl/strings/string_view.h"

namespace mooring::base {

// A connection that the server could close to make room for another.
struct EvictionCandidate {
  absl::string_view address;
  // When it was accepted, or when it last completed a request or began or ended a response.
  std::chrono::steady_clock::time_point last_used;
  // Whether it has yet to get a first response.
  bool is_new = false;
};

// Returns the index of the connection to close, among those of the address that has the most:
// the least recently used one that has had a response, or else the oldest new one. So a flood from
// one machine displaces only its own connections. `candidates` must not be empty.
size_t ChooseEviction(const std::vector<EvictionCandidate>& candidates);

}  // namespace mooring::base
