// The classes that decide when something happens: Waker, Backoff, RateLimiter and FlapDamper.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/event/flap_damper.h"
#include "base/event/rate_limiter.h"
#include "base/event/testing/sim_loop.h"
#include "base/event/waker.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

using absl::Seconds;
using Times = std::vector<int64_t>;  // In seconds.

TEST(Waker, KeepsOnlyTheEarliestRequest) {
  sim::SimLoop loop;
  Times woken;
  Waker waker(loop, [&] { woken.push_back(absl::ToInt64Seconds(loop.Mono().since_origin)); });
  for (const int delay : {9, 5, 7}) waker.After(Seconds(delay));
  loop.RunFor(Seconds(20));
  waker.Soon();
  waker.Soon();
  loop.RunFor(Seconds(20));
  EXPECT_EQ(woken, (Times{5, 20}));
}

TEST(Waker, NoticesWithinHalfAMinuteThatTheWallClockHasJumped) {
  sim::SimLoop loop;
  const absl::Time deadline = loop.Now() + absl::Hours(24);
  bool reached = false;
  Waker waker(loop, [&] {
    reached = loop.Now() >= deadline;
    if (!reached) waker.At(deadline);
  });
  waker.Soon();
  loop.RunFor(Seconds(100));
  EXPECT_FALSE(reached);
  loop.Suspend(absl::Hours(24));
  loop.RunFor(Seconds(30));
  EXPECT_TRUE(reached);
}

TEST(Backoff, DoublesUpToItsCapWithJitterOfUpToHalf) {
  sim::SimLoop loop;
  Backoff backoff(Seconds(1), Seconds(5));
  for (const int full : {1, 2, 4, 5, 5}) {
    const absl::Duration delay = backoff.Next(loop);
    EXPECT_GE(delay, Seconds(full) / 2);
    EXPECT_LE(delay, Seconds(full));
  }
  backoff.Reset();
  EXPECT_LE(backoff.Next(loop), Seconds(1));
}

TEST(RateLimiter, AllowsABurstAndThenOneActionInEachInterval) {
  const struct {
    const char* situation;
    Times wanted;
    Times allowed;
  } cases[] = {
      {"within the burst", {0, 0, 0}, {0, 0, 0}},
      {"beyond the burst", {0, 0, 0, 0, 0}, {0, 0, 0, 10, 20}},
      {"partly refilled", {0, 0, 0, 25, 25, 25}, {0, 0, 0, 25, 25, 30}},
      {"a long rest earns only one burst", {0, 900, 900, 900, 900}, {0, 900, 900, 900, 910}},
  };
  for (const auto& [situation, wanted, allowed] : cases) {
    RateLimiter limiter(3, Seconds(10));
    Times actual;
    for (const int64_t second : wanted) {
      const MonoTime now = std::max(MonoTime{Seconds(second)}, limiter.NextAllowed());
      EXPECT_TRUE(limiter.Allows(now)) << situation;
      limiter.Spend(now);
      actual.push_back(absl::ToInt64Seconds(now.since_origin));
    }
    EXPECT_EQ(actual, allowed) << situation;
  }
}

TEST(FlapDamper, DelaysGrowWhileChangesContinueAndEndAfterAQuietPeriod) {
  FlapDamper damper(2);
  MonoTime now;
  Times delays;
  for (const int pause : {0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 600}) {
    now = now + Seconds(pause);
    damper.NoteChange(now);
    delays.push_back(absl::ToInt64Seconds(damper.due() - now));
    now = damper.due();
    damper.NoteResponse();
  }
  EXPECT_EQ(delays, (Times{0, 0, 5, 10, 20, 40, 80, 160, 320, 320, 0}));
}

}  // namespace
}  // namespace mooring::base
