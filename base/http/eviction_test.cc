#include <chrono>

#include "base/http/eviction.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

auto At(int seconds) {
  return std::chrono::steady_clock::time_point(std::chrono::seconds(seconds));
}

TEST(Eviction, TakesTheLeastRecentlyUsed) {
  EXPECT_EQ(ChooseEviction({{"a", At(2)}, {"a", At(1)}, {"a", At(3)}}), 1U);
}

TEST(Eviction, SparesAConnectionThatHasHadNoResponse) {
  EXPECT_EQ(ChooseEviction({{"a", At(1), true}, {"a", At(2), false}}), 1U);
}

TEST(Eviction, AFloodFromOneAddressDisplacesOnlyItself) {
  EXPECT_EQ(ChooseEviction({{"quiet", At(1)}, {"flood", At(3), true}, {"flood", At(2), true}}), 2U);
}

}  // namespace
}  // namespace mooring::base
