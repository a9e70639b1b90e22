#include <algorithm>

#include "absl/strings/str_cat.h"
#include "certmgr/rotation/schedule.h"
#include "gtest/gtest.h"

namespace mooring::certmgr {
namespace {

using absl::Hours;
using absl::Minutes;
using absl::Seconds;

constexpr absl::Time kSigned = absl::FromUnixSeconds(1'893'456'000);

TEST(RotationTime, SpreadsAFleetOverItsWindow) {
  const struct {
    const char* situation;
    absl::Duration lifetime;  // From the signing.
    absl::Duration received;
    absl::Duration earliest;
    absl::Duration latest;
  } kCases[] = {
      {"an ordinary certificate", Minutes(995), {}, Minutes(695), Minutes(895)},
      {"one that is mostly backdating", Seconds(100), {}, Seconds(50), Seconds(90)},
      {"one that arrives late", Minutes(995), Minutes(895), Minutes(965), Minutes(985)},
  };
  for (const auto& [situation, lifetime, received, earliest, latest] : kCases) {
    absl::Duration first = absl::InfiniteDuration();
    absl::Duration last;
    for (int node = 0; node < 200; ++node) {
      const base::Certificate certificate{.public_key = absl::StrCat(node),
                                          .not_before = kSigned - Minutes(5),
                                          .not_after = kSigned + lifetime};
      const absl::Duration due = RotationTime(certificate, kSigned + received) - kSigned;
      first = std::min(first, due);
      last = std::max(last, due);
    }
    EXPECT_GE(first, earliest) << situation;
    EXPECT_LE(last, latest) << situation;
    EXPECT_GT(last - first, (latest - earliest) * 0.9) << situation;
  }
}

TEST(LikelyReceived, IsWhenItWasSignedAndNeverInTheFuture) {
  const base::Certificate certificate{.not_before = kSigned - Minutes(5),
                                      .not_after = kSigned + Hours(1)};
  EXPECT_EQ(LikelyReceived(certificate, kSigned + Minutes(30)), kSigned);
  EXPECT_EQ(LikelyReceived(certificate, kSigned - Minutes(1)), kSigned - Minutes(1));
}

TEST(RefusalDelay, DoublesFromFifteenSecondsToHalfAnHour) {
  for (const auto& [failures, least] : {std::pair(1, Seconds(15)),
                                        {2, Seconds(30)},
                                        {7, Minutes(16)},
                                        {8, Minutes(30)},
                                        {1000, Minutes(30)}}) {
    EXPECT_GE(RefusalDelay(failures, "csr"), least);
    EXPECT_LE(RefusalDelay(failures, "csr"), std::min(least * 1.1, Minutes(30)));
  }
}

}  // namespace
}  // namespace mooring::certmgr
