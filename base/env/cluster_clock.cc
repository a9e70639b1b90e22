#include "base/env/cluster_clock.h"

namespace mooring::base {
namespace {

// Clocks that differ by less than this count as agreeing, and a smaller step is no jump.
constexpr absl::Duration kTolerance = absl::Seconds(5);

}  // namespace

bool ClusterClock::known() const {
  return absl::AbsDuration(Origin() - observed_origin_) <= kTolerance;
}

absl::Duration ClusterClock::skew() const { return known() ? skew_ : absl::ZeroDuration(); }

void ClusterClock::Observe(absl::Time date, absl::Duration round_trip) {
  // The server wrote the date, in whole seconds, at some time during the round trip.
  const absl::Duration least = date - loop_.Now();
  const auto fits = [&](absl::Duration skew) {
    return skew >= least - kTolerance && skew <= least + round_trip + kTolerance;
  };
  const bool changed = !known() || !fits(skew_);
  observed_origin_ = Origin();
  if (!changed) return;
  skew_ = fits(absl::ZeroDuration()) ? absl::ZeroDuration() : least;
  changed_.Emit();
}

}  // namespace mooring::base
