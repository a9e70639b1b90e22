#include "kubelet/server/review_cache.h"

#include <algorithm>

namespace mooring::kubelet {

std::optional<ReviewResult> ReviewCache::Find(const std::string& key) const {
  const Entries& entries = WasGranted(key) ? grants_ : refusals_;
  const auto found = entries.find(key);
  if (found == entries.end() || clock_.Mono() >= found->second.expiry) return std::nullopt;
  return found->second.result;
}

void ReviewCache::Remember(const std::string& key, const ReviewResult& result) {
  grants_.erase(key);
  refusals_.erase(key);
  Entries& entries = result.granted ? grants_ : refusals_;
  if (entries.size() >= kMaxEntries) {
    entries.erase(std::ranges::min_element(
        entries, {}, [](const auto& entry) { return entry.second.expiry.since_origin; }));
  }
  entries[key] = {result, clock_.Mono() + (result.granted ? granted_ttl_ : refused_ttl_)};
}

}  // namespace mooring::kubelet
