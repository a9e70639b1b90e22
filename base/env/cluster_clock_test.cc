#include "base/env/cluster_clock.h"
#include "base/event/testing/sim_loop.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

using absl::Hours;
using absl::Seconds;

TEST(ClusterClock, TakesOnlyADifferenceThatTheRoundTripCannotExplain) {
  const struct {
    const char* situation;
    absl::Duration date_ahead;
    absl::Duration round_trip;
    absl::Duration skew;
  } kCases[] = {
      {"the clocks agree", Seconds(0), Seconds(0), Seconds(0)},
      {"they differ by a moment", Seconds(4), Seconds(0), Seconds(0)},
      {"the reply was slow", -Seconds(40), Seconds(45), Seconds(0)},
      {"this machine is fast", -Hours(2), Seconds(1), -Hours(2)},
      {"this machine is slow", Hours(2), Seconds(1), Hours(2)},
  };
  for (const auto& [situation, date_ahead, round_trip, skew] : kCases) {
    const sim::SimLoop loop;
    ClusterClock clock(loop);
    EXPECT_FALSE(clock.known());
    clock.Observe(loop.Now() + date_ahead, round_trip);
    EXPECT_TRUE(clock.known());
    EXPECT_EQ(clock.Now(), loop.Now() + skew) << situation;
  }
}

TEST(ClusterClock, AnnouncesOnlyChangesAndForgetsTheSkewWhenTheWallClockJumps) {
  sim::SimLoop loop;
  ClusterClock clock(loop);
  int changes = 0;
  const Handle subscription = clock.Subscribe([&] { ++changes; });
  loop.StepWall(Hours(2));
  clock.Observe(loop.TrueNow(), Seconds(0));
  clock.Observe(loop.TrueNow() - Seconds(1), Seconds(0));
  EXPECT_EQ(changes, 1);

  loop.StepWall(-Hours(2));
  EXPECT_FALSE(clock.known());
  EXPECT_EQ(clock.Now(), loop.TrueNow());
  clock.Observe(loop.TrueNow(), Seconds(0));
  EXPECT_EQ(changes, 2);
  EXPECT_EQ(clock.Now(), loop.TrueNow());
}

}  // namespace
}  // namespace mooring::base
