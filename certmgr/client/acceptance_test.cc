#include <vector>

#include "certmgr/client/acceptance.h"
#include "gtest/gtest.h"

namespace mooring::certmgr {
namespace {

TEST(Acceptance, ARejectionTakesThreeRefusalsOverFourSeconds) {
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
    Acceptance acceptance;
    for (const int second : refused_at) acceptance.NoteUnauthorized("a", {absl::Seconds(second)});
    EXPECT_EQ(acceptance.rejected().contains("a"), rejected) << situation;
    acceptance.NoteSwitched();
    EXPECT_EQ(acceptance.rejected().contains("a"), rejected) << situation;
    acceptance.NoteAccepted();
    EXPECT_TRUE(acceptance.rejected().empty()) << situation;
  }
}

}  // namespace
}  // namespace mooring::certmgr
