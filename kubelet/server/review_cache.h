#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/event/loop.h"

namespace mooring::kubelet {

// The API server's answer to a TokenReview or a SubjectAccessReview.
struct ReviewResult {
  bool granted = false;
  std::string user_json;  // The owner of a valid token.
};

// Remembers the results of reviews. Grants and refusals are limited separately, so refusals, which
// anyone can cause, never evict a grant. Used on the loop.
class ReviewCache {
 public:
  static constexpr size_t kMaxEntries = 1024;

  ReviewCache(const base::Loop& clock, absl::Duration granted_ttl, absl::Duration refused_ttl)
      : clock_(clock), granted_ttl_(granted_ttl), refused_ttl_(refused_ttl) {}

  // The result, unless it is unknown or has expired.
  std::optional<ReviewResult> Find(const std::string& key) const;
  // Whether the latest result was a grant, even if it has expired.
  bool WasGranted(const std::string& key) const { return grants_.contains(key); }
  void Remember(const std::string& key, const ReviewResult& result);

 private:
  struct Entry {
    ReviewResult result;
    base::MonoTime expiry;
  };
  using Entries = std::map<std::string, Entry>;

  const base::Loop& clock_;
  const absl::Duration granted_ttl_;
  const absl::Duration refused_ttl_;
  Entries grants_;
  Entries refusals_;
};

}  // namespace mooring::kubelet
