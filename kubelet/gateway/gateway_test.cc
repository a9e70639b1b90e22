#include "kubelet/gateway/gateway.h"

#include <future>
#include <memory>
#include <string>

#include "base/event/signal.h"
#include "base/thread/testing/latch.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::kubelet {
namespace {

class GatewayTest : public testing::Test {
 protected:
  GatewayTest() {
    loop_->Run([this] { gateway_.Open(waits_); });
  }

  // Waits for work that never ends.
  absl::Status AwaitForEver(const Gateway::Limit& limit) {
    return gateway_.Await(limit, [this](const Gateway::Finish&) {
      started_.Open();
      return base::Handle([this] { cancelled_.Open(); });
    });
  }

  const std::unique_ptr<base::RealLoop> loop_ = base::RealLoop::Start().value();
  base::Waits waits_{*loop_, {}};
  Gateway gateway_{*loop_};
  base::Latch started_;
  base::Latch cancelled_;
};

TEST_F(GatewayTest, ReturnsTheValueOfWorkThatEndsAtOnceOrLater) {
  const auto at_once = [](auto done) {
    done(1);
    return base::Handle();
  };
  const auto later = [this](auto done) {
    return loop_->After(absl::Milliseconds(1), [done] { done(absl::NotFoundError("no")); });
  };
  EXPECT_EQ(gateway_.AwaitValue<int>({}, at_once).value_or(0), 1);
  EXPECT_TRUE(absl::IsNotFound(gateway_.AwaitValue<int>({}, later).status()));
}

TEST_F(GatewayTest, ClosingEndsAWaitingCallAndRefusesLaterOnes) {
  auto waiting = std::async(std::launch::async, [this] { return AwaitForEver({}); });
  ASSERT_TRUE(started_.Wait());
  loop_->Run([this] { gateway_.Close(); });
  EXPECT_TRUE(cancelled_.is_open());
  EXPECT_TRUE(absl::IsCancelled(waiting.get()));
  EXPECT_TRUE(absl::IsCancelled(gateway_.Run([] { FAIL(); })));
}

TEST_F(GatewayTest, ATimeoutCancelsTheWorkAndQuotesTheWaits) {
  loop_->Run([this] { waits_.Set("part", {.reason = "CsrPending", .remedy = "approve it"}); });
  const absl::Status status = AwaitForEver({absl::Milliseconds(10)});
  EXPECT_TRUE(absl::IsDeadlineExceeded(status));
  EXPECT_THAT(status.ToString(), testing::ContainsRegex("10ms.*CsrPending.*approve it"));
  EXPECT_TRUE(cancelled_.is_open());
}

TEST_F(GatewayTest, UntilChecksItsConditionOnEveryChange) {
  base::Signal<> changed;
  int value = 0;
  auto waiting = std::async(std::launch::async, [&] {
    const auto subscribe = [&](auto check) {
      started_.Open();
      return changed.Subscribe(check);
    };
    return gateway_.Until({absl::Minutes(1)}, subscribe, [&] { return value == 2; });
  });
  ASSERT_TRUE(started_.Wait());
  loop_->Run([&] {
    for (value = 1; value <= 3; ++value) changed.Emit();
  });
  EXPECT_TRUE(waiting.get().ok());
}

}  // namespace
}  // namespace mooring::kubelet
