#include "kube/transport/single_flight.h"

#include <string>
#include <vector>

#include "base/event/testing/sim_loop.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::kube {
namespace {

TEST(SingleFlight, CallersWhoGiveUpAndAskAgainShareOneRunForEachKey) {
  sim::SimLoop loop;
  SingleFlight<int> look_ups(loop);
  int runs = 0;
  std::vector<int> results;
  const auto ask = [&](const std::string& key) {
    return look_ups.Run(
        key, [&] { return ++runs; }, [&](int result) { results.push_back(result); });
  };
  base::Handle caller;
  for (int i = 0; i < 100; ++i) caller = ask("a");
  const base::Handle second = ask("a");
  const base::Handle other = ask("b");
  loop.RunReady();
  EXPECT_THAT(results, testing::ElementsAre(1, 1, 2));

  caller = ask("a");
  loop.RunReady();
  EXPECT_EQ(results.back(), 3);
}

}  // namespace
}  // namespace mooring::kube
