#include <cstdint>
#include <string>

#include "absl/strings/escaping.h"
#include "base/event/testing/sim_loop.h"
#include "e2e/fuzz/targets.h"
#include "gtest/gtest.h"

namespace mooring::fuzz {
namespace {

TEST(Targets, AcceptTheirSeedsAndKeepTheirPropertiesWhenTheSeedsAreDamaged) {
  for (const Target& target : Targets()) {
    EXPECT_TRUE(target.run(target.seed)) << target.name;
    sim::SimLoop random(1);
    int refused = 0;
    for (int round = 0; round < 500; ++round) {
      std::string input = target.seed;
      for (uint64_t edits = 1 + random.Below(3); edits > 0; --edits) {
        input.replace(random.Below(input.size() + 1), random.Below(3), random.Below(2),
                      static_cast<char>(random.Random()));
      }
      EXPECT_NO_THROW(refused += target.run(input) ? 0 : 1)
          << target.name << ": " << absl::CEscape(input);
    }
    EXPECT_GT(refused, 0) << target.name;
  }
}

}  // namespace
}  // namespace mooring::fuzz
