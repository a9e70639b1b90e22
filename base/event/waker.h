#pragma once

#include <functional>

#include "absl/time/time.h"
#include "base/event/handle.h"
#include "base/event/loop.h"

namespace mooring::base {

// Schedules a component's Reconcile(). Only the earliest request is kept, so Reconcile() must ask
// again for every deadline that it still has.
class Waker {
 public:
  Waker(Loop& loop, std::function<void()> reconcile);
  Waker(const Waker&) = delete;
  Waker& operator=(const Waker&) = delete;

  void Soon() { After(absl::ZeroDuration()); }
  void After(absl::Duration delay);
  void At(MonoTime time);
  // Also wakes every 30 s until then, because the wall clock may jump or the machine may sleep.
  void At(absl::Time wall_time);
  // Wakes within 30 s, for a caller whose decision would change if someone set the wall clock.
  void PollWallClock() { At(absl::InfiniteFuture()); }

 private:
  Loop& loop_;
  std::function<void()> reconcile_;
  MonoTime due_;  // Of the timer, if there is one.
  Handle timer_;
};

// Returns the time until the monotonic clock next shows a multiple of `period`. Polls that wait for
// it share their wake-ups, which cost an idle node more than the polls themselves.
absl::Duration UntilNextTick(const Loop& loop, absl::Duration period);

// Returns a duration that is uniformly distributed in [low, high].
absl::Duration RandomBetween(Loop& loop, absl::Duration low, absl::Duration high);

// Delays that double from `first` to `cap`, each cut by up to half so that a fleet spreads out.
class Backoff {
 public:
  Backoff(absl::Duration first, absl::Duration cap) : first_(first), cap_(cap), next_(first) {}

  absl::Duration Next(Loop& loop);
  void Reset() { next_ = first_; }

 private:
  absl::Duration first_;
  absl::Duration cap_;
  absl::Duration next_;
};

}  // namespace mooring::base
