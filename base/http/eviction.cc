#include "base/http/eviction.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace mooring::base {

size_t ChooseEviction(const std::vector<EvictionCandidate>& candidates) {
  std::map<absl::string_view, int> counts;
  for (const EvictionCandidate& candidate : candidates) ++counts[candidate.address];
  const auto chosen = std::ranges::min_element(candidates, {}, [&](const EvictionCandidate& one) {
    return std::tuple(-counts[one.address], one.is_new, one.last_used);
  });
  return chosen - candidates.begin();
}

}  // namespace mooring::base
