#include "kubelet/server/review_cache.h"

#include <algorithm>
#include <utility>

#include "base/pki/keys.h"

namespace mooring::kubelet {

absl::StatusOr<ReviewCache::Verdict> ReviewCache::Get(absl::string_view question, const Ask& ask) {
  const std::string key = base::Sha256(question);
  const base::MonoTime deadline = clock_.Mono() + kPatience;
  std::unique_lock lock(mutex_);
  const bool turn = landed_.wait_for(lock, absl::ToChronoNanoseconds(kPatience), [&] {
    return Find(key) != nullptr || (!in_flight_.contains(key) && in_flight_.size() < kMaxInFlight);
  });
  if (const Verdict* known = Find(key)) return *known;
  const absl::Duration left = deadline - clock_.Mono();
  if (!turn || left <= absl::ZeroDuration())
    return absl::UnavailableError("earlier reviews are still unanswered");
  in_flight_.insert(key);
  lock.unlock();
  absl::StatusOr<Verdict> verdict = ask(left);
  lock.lock();
  in_flight_.erase(key);
  if (verdict.ok()) Remember(key, *verdict);
  landed_.notify_all();
  return verdict;
}

const ReviewCache::Verdict* ReviewCache::Find(const std::string& key) const {
  const auto found = entries_.find(key);
  return found != entries_.end() && clock_.Mono() < found->second.expiry ? &found->second.verdict
                                                                         : nullptr;
}

void ReviewCache::Remember(const std::string& key, const Verdict& verdict) {
  const base::MonoTime now = clock_.Mono();
  entries_[key] = {verdict, now + (verdict.yes ? yes_ttl_ : no_ttl_)};
  if (entries_.size() <= kMaxEntries) return;
  // Anyone can earn refusals, so those go before anything that lets a real client in.
  entries_.erase(std::ranges::min_element(entries_, {}, [&](const auto& item) {
    const auto& [kept, expiry] = item.second;
    return std::pair(kept.yes && now < expiry, expiry - now);
  }));
}

}  // namespace mooring::kubelet
