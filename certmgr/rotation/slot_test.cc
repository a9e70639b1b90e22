#include "certmgr/rotation/slot.h"
#include "base/event/testing/sim_loop.h"
#include "certmgr/testing/pairs.h"
#include "gtest/gtest.h"

namespace mooring::certmgr {
namespace {

using absl::Hours;

TEST(CertificateSlot, JudgesDatesByTheClustersClockAndAnnouncesTheExpiry) {
  sim::SimLoop loop;
  base::Env env(loop, nullptr, nullptr, {});
  CertificateSlot slot(env);
  EXPECT_FALSE(slot.usable());
  loop.StepWall(Hours(2));
  const absl::Time start = loop.TrueNow();
  slot.Fill({sim::TestPair{.not_before = start, .lifetime = Hours(1)}.Make()});
  bool announced_usable = slot.usable();
  const base::Handle subscription = slot.Subscribe([&] { announced_usable = slot.usable(); });
  EXPECT_FALSE(announced_usable);

  env.cluster_clock.Observe(loop.TrueNow(), {});
  loop.RunReady();
  EXPECT_TRUE(announced_usable);
  ASSERT_TRUE(loop.RunUntil([&] { return !announced_usable; }, Hours(2)));
  EXPECT_EQ(loop.TrueNow(), start + Hours(1));
}

}  // namespace
}  // namespace mooring::certmgr
