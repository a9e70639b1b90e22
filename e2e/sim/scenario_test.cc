#include <cstdint>

#include "e2e/sim/scenario.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::sim {
namespace {

// Each case takes ten seeds, so that the shards share the work.
class FixedSeeds : public testing::TestWithParam<uint64_t> {};
INSTANTIATE_TEST_SUITE_P(From, FixedSeeds, testing::Range<uint64_t>(1, 100, 10));

TEST_P(FixedSeeds, BreakNoInvariant) {
  for (uint64_t seed = GetParam(); seed < GetParam() + 10; ++seed)
    EXPECT_THAT(RunScenario(seed).violations, testing::IsEmpty()) << "seed " << seed;
}

// In this seed the connection stalls just after a heartbeat, and the list that follows hangs.
TEST(Scenario, AWatchThatAStallHasEndedIsReportedInTime) {
  EXPECT_THAT(RunScenario(8522).violations, testing::IsEmpty());
}

TEST(Scenario, ASeedReplaysExactly) {
  for (uint64_t seed = 1; seed <= 5; ++seed)
    EXPECT_EQ(RunScenario(seed).digest, RunScenario(seed).digest);
  EXPECT_NE(RunScenario(1).digest, RunScenario(2).digest);
}

}  // namespace
}  // namespace mooring::sim
