#include <string>
#include <vector>

#include "base/env/env.h"
#include "base/env/watchdog.h"
#include "base/event/testing/sim_loop.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

using absl::Seconds;
using testing::ElementsAre;
using testing::IsEmpty;

class WaitsTest : public testing::Test {
 protected:
  void Set(const std::string& reason) {
    env_.waits.Set(reason, {.reason = reason, .message = "m", .remedy = "r"});
  }
  std::vector<std::string> Shown() const {
    std::vector<std::string> reasons;
    for (const Wait& wait : env_.waits.List()) reasons.push_back(wait.reason);
    return reasons;
  }

  std::string log_;
  sim::SimLoop loop_;
  Env env_{loop_, nullptr, nullptr,
           Logger([this](const LogRecord& record) { log_ += record.text + "\n"; }, 0)};
};

TEST_F(WaitsTest, RootCausesComeFirstAndTheirConsequencesAreHidden) {
  for (const char* reason : {"NotReady", "RuntimeUnreachable", "LeaseNotRenewed"}) Set(reason);
  EXPECT_THAT(Shown(), ElementsAre("LeaseNotRenewed", "RuntimeUnreachable", "NotReady"));
  Set("NodeWatchRefused");
  EXPECT_THAT(Shown(), ElementsAre("NodeWatchRefused", "RuntimeUnreachable", "NotReady"));
  Set("ClientCertificateExpired");
  Set("ApiServerUnreachable");
  EXPECT_THAT(Shown(), ElementsAre("ApiServerUnreachable", "ClientCertificateExpired",
                                   "RuntimeUnreachable", "NotReady"));
}

TEST_F(WaitsTest, NoCombinationOfWaitsHidesThemAll) {
  for (const WaitReason& first : kWaitReasons) {
    for (const WaitReason& second : kWaitReasons) {
      Waits waits(loop_, {});
      waits.Set("a", {.reason = std::string(first.name)});
      waits.Set("b", {.reason = std::string(second.name)});
      EXPECT_FALSE(waits.List().empty()) << first.name << " with " << second.name;
    }
  }
}

TEST_F(WaitsTest, AHiddenWaitIsLoggedOnlyIfItOutlastsItsCause) {
  Set("ApiServerUnreachable");
  Set("LeaseNotRenewed");
  EXPECT_THAT(log_, testing::Not(testing::HasSubstr("LeaseNotRenewed")));
  env_.waits.Clear("ApiServerUnreachable");
  Set("LeaseNotRenewed");
  EXPECT_THAT(log_, testing::HasSubstr("LeaseNotRenewed"));
}

TEST_F(WaitsTest, ANewMessageKeepsTheTimeAndIsMadePrintable) {
  const absl::Time start = loop_.Now();
  Set("CsrDenied");
  loop_.RunFor(Seconds(5));
  env_.waits.Set("CsrDenied", {.reason = "CsrDenied", .message = "no\n\x1b[2J"});
  EXPECT_EQ(env_.waits.List().at(0).since, start);
  EXPECT_EQ(env_.waits.List().at(0).message, R"(no\n\x1b[2J)");
}

TEST_F(WaitsTest, AWatchdogShowsAnOverdueOutcomeWithItsLastError) {
  Watchdog watchdog(env_, "lease", {.reason = "LeaseNotRenewed", .message = "no heartbeat"});
  watchdog.Expect(Seconds(30));
  loop_.RunFor(Seconds(29));
  watchdog.Expect(Seconds(30));
  watchdog.NoteError(absl::UnknownError("odd"));
  EXPECT_THAT(Shown(), IsEmpty());
  loop_.RunFor(Seconds(1));
  EXPECT_EQ(env_.waits.List().at(0).message, "no heartbeat: odd");

  watchdog.SatisfyAndExpect(Seconds(30));
  EXPECT_THAT(Shown(), IsEmpty());
  loop_.RunFor(Seconds(30));
  EXPECT_EQ(env_.waits.List().at(0).message, "no heartbeat");
}

TEST_F(WaitsTest, SlowOffLoopWorkIsNamedUntilItEndsOrIsCancelled) {
  loop_.set_offload_time(absl::Hours(1000));
  for (const bool cancel : {false, true}) {
    int result = 0;
    Handle work = Compute(
        env_, FileOperation("reading", "/etc/a"), [] { return 7; },
        [&](int value) { result = value; });
    loop_.RunFor(kOperationLimit);
    EXPECT_EQ(env_.waits.List().at(0).message, "reading /etc/a has taken more than 10s");
    if (cancel) work.Reset();
    loop_.RunFor(absl::Hours(1000));
    EXPECT_THAT(Shown(), IsEmpty());
    EXPECT_EQ(result, cancel ? 0 : 7);
  }
}

TEST_F(WaitsTest, OperationsWithOneDescriptionHaveAWaitEach) {
  loop_.set_offload_time(absl::Hours(1000));
  Handle first = Offload(env_, FileOperation("reading", "/etc/a"), [] {}, [] {});
  const Handle second = Offload(env_, FileOperation("reading", "/etc/a"), [] {}, [] {});
  loop_.RunFor(kOperationLimit);
  EXPECT_THAT(Shown(), ElementsAre("OperationOverdue")) << "equal waits are listed once";
  first.Reset();
  EXPECT_THAT(Shown(), ElementsAre("OperationOverdue"));
}

}  // namespace
}  // namespace mooring::base
