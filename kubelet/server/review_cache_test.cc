#include "kubelet/server/review_cache.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/event/testing/sim_loop.h"
#include "gtest/gtest.h"

namespace mooring::kubelet {
namespace {

class ReviewCacheTest : public testing::Test {
 protected:
  sim::SimLoop loop_;
  ReviewCache cache_{loop_, absl::Minutes(5), absl::Seconds(30)};
};

TEST_F(ReviewCacheTest, GrantsAndRefusalsExpireAtTheirOwnTimes) {
  cache_.Remember("good", {.granted = true});
  cache_.Remember("bad", {});
  EXPECT_TRUE(cache_.Find("bad"));
  loop_.RunFor(absl::Minutes(1));
  EXPECT_TRUE(cache_.Find("good"));
  EXPECT_FALSE(cache_.Find("bad"));
  loop_.RunFor(absl::Minutes(5));
  EXPECT_FALSE(cache_.Find("good"));
  EXPECT_TRUE(cache_.WasGranted("good"));
  cache_.Remember("good", {});
  EXPECT_FALSE(cache_.WasGranted("good"));
}

TEST_F(ReviewCacheTest, ATtlOfZeroCachesNothing) {
  ReviewCache cache(loop_, absl::ZeroDuration(), absl::Seconds(-1));
  cache.Remember("good", {.granted = true});
  cache.Remember("bad", {});
  EXPECT_FALSE(cache.Find("good") || cache.Find("bad"));
}

TEST_F(ReviewCacheTest, AFloodOfRefusalsIsBoundedAndEvictsNoGrant) {
  cache_.Remember("good", {.granted = true});
  for (size_t i = 0; i <= ReviewCache::kMaxEntries; ++i) {
    cache_.Remember(absl::StrCat(i), {});
    loop_.RunFor(absl::Milliseconds(1));
  }
  EXPECT_TRUE(cache_.Find("good") && cache_.Find("1"));
  EXPECT_FALSE(cache_.Find("0"));
}

}  // namespace
}  // namespace mooring::kubelet
