#pragma once

#include <algorithm>

#include "absl/time/time.h"
#include "base/event/loop.h"

namespace mooring::base {

// A token bucket: it allows `burst` actions at once, and after those one in each `interval`.
class RateLimiter {
 public:
  RateLimiter(int burst, absl::Duration interval) : burst_(burst), interval_(interval) {}

  // The earliest time at which the next action is allowed. It may be in the past.
  MonoTime NextAllowed() const { return full_at_ + -(burst_ - 1) * interval_; }
  bool Allows(MonoTime now) const { return NextAllowed() <= now; }
  // Counts an action.
  void Spend(MonoTime now) { full_at_ = std::max(full_at_, now) + interval_; }

 private:
  int burst_;
  absl::Duration interval_;
  MonoTime full_at_{-absl::InfiniteDuration()};  // When the whole burst is available again.
};

}  // namespace mooring::base
