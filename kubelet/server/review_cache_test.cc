#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/event/testing/sim_loop.h"
#include "gtest/gtest.h"
#include "kubelet/server/review_cache.h"

namespace mooring::kubelet {
namespace {

class Reviews : public testing::Test {
 protected:
  // Whether the API server had to be asked.
  bool Asks(const std::string& question, const absl::StatusOr<ReviewCache::Verdict>& answer) {
    bool asked = false;
    cache_
        .Get(question,
             [&](absl::Duration) {
               asked = true;
               return answer;
             })
        .IgnoreError();
    return asked;
  }

  const ReviewCache::Verdict yes_{.yes = true};
  const ReviewCache::Verdict no_;
  sim::SimLoop loop_;
  ReviewCache cache_{loop_, absl::Minutes(5), absl::Seconds(30)};
};

TEST_F(Reviews, EachVerdictLastsItsOwnTimeAndAnErrorNotAtAll) {
  EXPECT_TRUE(Asks("a", yes_) && Asks("b", no_) && Asks("c", absl::UnavailableError("")));
  EXPECT_TRUE(Asks("c", yes_));
  loop_.RunFor(absl::Minutes(1));
  EXPECT_FALSE(Asks("a", yes_));
  EXPECT_TRUE(Asks("b", no_));
  loop_.RunFor(absl::Minutes(5));
  EXPECT_TRUE(Asks("a", yes_));
}

TEST_F(Reviews, AFloodOfRefusalsIsBoundedAndEvictsNoPermission) {
  Asks("good", yes_);
  for (size_t i = 0; i < 2 * ReviewCache::kMaxEntries; ++i) {
    Asks(absl::StrCat(i), no_);
    loop_.RunFor(absl::Milliseconds(1));
  }
  EXPECT_FALSE(Asks("good", yes_));
  EXPECT_TRUE(Asks("0", no_));
}

}  // namespace
}  // namespace mooring::kubelet
