#include <vector>

#include "certmgr/client/verdicts.h"
#include "gtest/gtest.h"

namespace mooring::certmgr {
namespace {

TEST(Verdicts, ARejectionTakesThreeRefusalsOverFourSeconds) {
  const struct {
    const char* situation;
    std::vector<int> refused_at;
    bool rejected;
  } kCases[] = {
      {"one refusal", {0}, false},
      {"a burst", {0, 0, 1, 1, 2}, false},
      {"two far apart", {0, 60}, false},
      {"a run", {0, 1, 4}, true},
  };
  for (const auto& [situation, refused_at, rejected] : kCases) {
    Verdicts verdicts;
    for (const int second : refused_at) verdicts.NoteUnauthorized("a", {absl::Seconds(second)});
    EXPECT_EQ(verdicts.rejected().contains("a"), rejected) << situation;
    verdicts.NoteSwitched();
    EXPECT_EQ(verdicts.rejected().contains("a"), rejected) << situation;
    verdicts.NoteAccepted();
    EXPECT_TRUE(verdicts.rejected().empty()) << situation;
  }
}

}  // namespace
}  // namespace mooring::certmgr
