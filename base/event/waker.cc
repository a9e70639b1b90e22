#include "base/event/waker.h"

#include <algorithm>
#include <utility>

namespace mooring::base {

Waker::Waker(Loop& loop, std::function<void()> reconcile)
    : loop_(loop), reconcile_(std::move(reconcile)) {}

void Waker::After(absl::Duration delay) { At(loop_.Mono() + delay); }

void Waker::At(MonoTime time) {
  if (timer_ && due_ <= time) return;
  due_ = time;
  timer_ = loop_.After(time - loop_.Mono(), [this] {
    timer_.Reset();
    // The callback is copied because it may destroy this waker.
    const auto reconcile = reconcile_;
    reconcile();
  });
}

void Waker::At(absl::Time wall_time) {
  After(std::min(wall_time - loop_.Now(), UntilNextTick(loop_, absl::Seconds(30))));
}

absl::Duration UntilNextTick(const Loop& loop, absl::Duration period) {
  const absl::Duration now = loop.Mono().since_origin;
  return absl::Floor(now, period) + period - now;
}

absl::Duration RandomBetween(Loop& loop, absl::Duration low, absl::Duration high) {
  return low + (high - low) * (static_cast<double>(loop.Random() >> 11) * 0x1p-53);
}

absl::Duration Backoff::Next(Loop& loop) {
  const absl::Duration full = std::exchange(next_, std::min(next_ * 2, cap_));
  return RandomBetween(loop, full / 2, full);
}

}  // namespace mooring::base
