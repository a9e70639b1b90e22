#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/event/testing/sim_loop.h"
#include "gtest/gtest.h"
#include "kubelet/server/reviewer.h"

namespace mooring::kubelet {
namespace {

constexpr absl::Duration kRoundTrip = absl::Milliseconds(300);

// The API server grants every question that begins with "good".
class ReviewerTest : public testing::Test {
 protected:
  base::Handle Send(const std::string& question, Reviewer::Done done) {
    sent_.push_back(question);
    if (!failure_.ok())
      return loop_.After(Reviewer::kTimeout, [done, error = failure_] { done(error); });
    return loop_.After(kRoundTrip, [=] { done(ReviewResult{absl::StartsWith(question, "good")}); });
  }

  void Flood(const std::string& requester, int count = 300) {
    for (int i = 0; i < count; ++i) {
      flood_.push_back(
          reviewer_.Review(absl::StrCat("bad", flood_.size()), requester, [](const auto&) {}));
    }
    loop_.RunFor(absl::Milliseconds(1));
  }

  // Returns how long the answer took, and leaves it in result_.
  absl::Duration Ask(const std::string& question, const std::string& requester) {
    const base::MonoTime start = loop_.Mono();
    result_.reset();
    const base::Handle review =
        reviewer_.Review(question, requester, [&](const auto& result) { result_ = result; });
    EXPECT_TRUE(loop_.RunUntil([&] { return result_.has_value(); }, absl::Hours(1)));
    return loop_.Mono() - start;
  }

  sim::SimLoop loop_;
  base::Env env_{loop_, nullptr, nullptr, {}};
  std::vector<std::string> sent_;
  absl::Status failure_;
  Reviewer reviewer_{env_,
                     {.kind = "TokenReview",
                      .granted_ttl = absl::Minutes(2),
                      .refused_ttl = absl::Minutes(2),
                      .send = [this](const auto& text, auto done) { return Send(text, done); },
                      .probe = "probe",
                      .remedy = "look"}};
  std::vector<base::Handle> flood_;
  std::optional<absl::StatusOr<ReviewResult>> result_;
};

TEST_F(ReviewerTest, IdenticalQuestionsShareOneReviewAndItsCachedResult) {
  int answers = 0;
  const base::Handle other = reviewer_.Review("good", "a", [&](const auto&) { ++answers; });
  EXPECT_EQ(Ask("good", "b"), kRoundTrip);
  EXPECT_EQ(Ask("good", "c"), absl::ZeroDuration());
  EXPECT_EQ(answers, 1);
  EXPECT_EQ(sent_.size(), 1U);
}

TEST_F(ReviewerTest, AnotherAddressTakesTurnsWithAFlood) {
  Flood("flood");
  for (int i = 0; i < 5; ++i) EXPECT_LE(Ask(absl::StrCat("good", i), "other"), 2 * kRoundTrip);
}

TEST_F(ReviewerTest, ATokenThatWasValidSkipsTheQueueEvenFromTheFloodsAddress) {
  Ask("good", "shared");
  loop_.RunFor(absl::Minutes(3));
  Flood("shared");
  EXPECT_EQ(Ask("good", "shared"), kRoundTrip);
}

TEST_F(ReviewerTest, ANewTokenFromTheFloodsAddressWaitsItsTurnAndIsNotRefused) {
  Flood("shared");
  EXPECT_LT(Ask("good", "shared"), absl::Seconds(12));
  EXPECT_TRUE(result_->value().granted);
}

TEST_F(ReviewerTest, ClientsThatLeaveCauseNoReviewsAndFreeNoSlotEarly) {
  Flood("flood");
  for (base::Handle& review : flood_) review.Reset();
  Flood("flood", 1);
  EXPECT_EQ(sent_.size(), Reviewer::kMaxInFlight);
  loop_.RunFor(absl::Minutes(1));
  EXPECT_EQ(sent_.size(), Reviewer::kMaxInFlight + 1);
}

TEST_F(ReviewerTest, InAnOutageTheEndOfTheQueueFailsPromptlyAndTheErrorIsNotCached) {
  failure_ = absl::UnavailableError("timed out");
  Flood("flood");
  EXPECT_LE(Ask("good", "flood"), 2 * Reviewer::kTimeout);
  EXPECT_FALSE(result_->ok());
  loop_.RunFor(Reviewer::kTimeout);
  failure_ = absl::OkStatus();
  Ask("good", "flood");
  EXPECT_TRUE(result_->ok());
}

TEST_F(ReviewerTest, LastingFailureIsAWaitThatEndsWithoutAnotherClient) {
  failure_ = absl::UnavailableError("forbidden");
  Ask("good", "a");
  loop_.RunFor(absl::Seconds(16));
  ASSERT_EQ(env_.waits.List().size(), 1U);
  EXPECT_EQ(env_.waits.List()[0].reason, "ReviewsFailing");
  EXPECT_TRUE(absl::EndsWith(env_.waits.List()[0].message, "forbidden"));
  failure_ = absl::OkStatus();
  loop_.RunFor(absl::Seconds(16));
  EXPECT_TRUE(env_.waits.List().empty());
  const size_t sent = sent_.size();
  loop_.RunFor(absl::Hours(1));
  EXPECT_EQ(sent_.size(), sent);
}

}  // namespace
}  // namespace mooring::kubelet
