#pragma once

#include <functional>
#include <utility>

#include "absl/time/time.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/event/signal.h"

namespace mooring::base {

// The time on the API server, by which the dates of certificates are judged, since this machine's
// own clock may be wrong. The API client sets it from the Date header of every reply. Used on the
// loop.
class ClusterClock {
 public:
  explicit ClusterClock(const Loop& loop) : loop_(loop) {}

  absl::Time Now() const { return loop_.Now() + skew(); }
  // How far the API server's clock is ahead of this machine's. It is zero when they agree to within
  // a few seconds, before the first reply, and from a jump of the wall clock until the next reply.
  absl::Duration skew() const;
  // Whether the API server has told the time since the start and since the wall clock last jumped.
  bool known() const;

  // Takes in the Date of a reply that has just come, `round_trip` after its request was sent.
  void Observe(absl::Time date, absl::Duration round_trip);
  // Called when a reply changes skew() or known().
  Handle Subscribe(std::function<void()> changed) { return changed_.Subscribe(std::move(changed)); }

 private:
  // The wall time at which the monotonic clock read zero. It moves only when the wall clock jumps.
  absl::Time Origin() const { return loop_.Now() - loop_.Mono().since_origin; }

  const Loop& loop_;
  absl::Duration skew_;
  absl::Time observed_origin_ = absl::InfinitePast();
  Signal<> changed_;
};

}  // namespace mooring::base
