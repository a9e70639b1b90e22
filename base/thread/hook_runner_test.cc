#include "base/thread/hook_runner.h"

#include <atomic>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "base/thread/testing/latch.h"
#include "base/thread/testing/no_threads.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

// How long a test looks for something that must not happen.
constexpr absl::Duration kMoment = absl::Milliseconds(200);

// Occupies the queue's thread until `release` opens.
void Block(HookQueue& queue, const Latch& release) {
  const auto entered = std::make_shared<Latch>();
  queue.Post([entered, &release] {
    entered->Open();
    release.Wait();
  });
  ASSERT_TRUE(entered->Wait());
}

TEST(HookRunner, AHookThatThrowsIsLoggedByNameAndIsCalledAgain) {
  std::string logged;
  Latch next;
  HookRunner runner([&](const LogRecord& record) { logged += record.text; }, 0);
  HookQueue& queue = runner.AddQueue("on_widget");
  queue.Post([] { throw std::runtime_error("out of widgets"); });
  queue.Post([&] { next.Open(); });
  ASSERT_TRUE(next.Wait());
  while (runner.Inspect().active) std::this_thread::yield();
  EXPECT_TRUE(absl::StrContains(logged, "out of widgets")) << logged;
  EXPECT_TRUE(absl::StrContains(logged, "on_widget")) << logged;
}

TEST(HookRunner, ASlowHookSeesOnlyTheLatestOfEachKeyInTheOrderOfTheFirst) {
  Latch release;
  Latch done;
  std::vector<int> seen;
  HookRunner runner(nullptr, 0);
  HookQueue& queue = runner.AddQueue("hook");
  Block(queue, release);
  for (int i = 0; i < 9; ++i) {
    EXPECT_EQ(queue.PostLatest(std::to_string(i % 3), [&seen, i] { seen.push_back(i); }), i >= 3);
  }
  EXPECT_TRUE(queue.Cancel("1"));
  EXPECT_FALSE(queue.Cancel("1"));
  queue.Post([&] { done.Open(); });
  release.Open();
  ASSERT_TRUE(done.Wait());
  EXPECT_EQ(seen, (std::vector<int>{6, 8}));
}

TEST(HookRunner, AStuckSinkLosesRecordsRatherThanBlockAndSaysSo) {
  Latch release;
  Latch noticed;
  const HookRunner runner(
      [&](const LogRecord& record) {
        release.Wait();
        if (absl::StartsWith(record.text, "\"chatter\" droppedBefore=")) noticed.Open();
      },
      0);
  for (int i = 0; i < 5000; ++i) runner.log().Info("chatter");
  release.Open();
  for (int i = 0; i < 6000 && !noticed.Wait(absl::Milliseconds(10)); ++i)
    runner.log().Info("chatter");
  EXPECT_TRUE(noticed.is_open());
}

TEST(HookRunner, ShutdownWaitsForRunningHooksAndCallsNoOthers) {
  Latch release;
  Latch shut_down;
  std::atomic<int> later_calls = 0;
  HookRunner runner([&](const LogRecord&) { ++later_calls; }, 0);
  HookQueue& queue = runner.AddQueue("hook");
  Block(queue, release);
  queue.Post([&] { ++later_calls; });
  const std::jthread stopper([&] {
    runner.Shutdown();
    shut_down.Open();
  });
  while (queue.backlog() > 0) std::this_thread::yield();
  EXPECT_FALSE(shut_down.Wait(kMoment));
  release.Open();
  ASSERT_TRUE(shut_down.Wait());

  queue.Post([&] { ++later_calls; });
  runner.AddQueue("late").Post([&] { ++later_calls; });
  runner.log().Info("late");
  EXPECT_TRUE(absl::IsCancelled(runner.Spawn("late", [&] { ++later_calls; })));
  EXPECT_FALSE(runner.Inspect().active);
  EXPECT_EQ(later_calls, 0);
}

TEST(HookRunner, HooksThatAllShutItDownDoNotWaitForEachOther) {
  std::atomic<int> entered = 0;
  std::atomic<int> returned = 0;
  Latch all_entered;
  std::optional<HookRunner> runner;
  const auto shut_down = [&] {
    if (++entered == 3) all_entered.Open();
    all_entered.Wait();
    runner->Shutdown();
    ++returned;
  };
  runner.emplace([&](const LogRecord&) { shut_down(); }, 0);
  runner->log().Info("go");
  runner->AddQueue("hook").Post(shut_down);
  ASSERT_TRUE(runner->Spawn("handler", shut_down).ok());
  ASSERT_TRUE(all_entered.Wait());
  runner->Shutdown();
  EXPECT_EQ(returned, 3);
}

TEST(HookRunner, AThreadThatCannotStartIsReportedAndTriedAgain) {
  Latch ran;
  HookRunner runner(nullptr, 0);
  {
    const NoThreads no_threads;
    runner.AddQueue("on_pod").Post([&] { ran.Open(); });
    const HookRunner::Inspection inspection = runner.Inspect();
    ASSERT_EQ(inspection.troubles.size(), 1U);
    EXPECT_EQ(inspection.troubles[0].hook, "on_pod");
    EXPECT_TRUE(absl::IsResourceExhausted(inspection.troubles[0].start_error));
    EXPECT_TRUE(absl::IsResourceExhausted(runner.Spawn("handler", [] {})));
  }
  EXPECT_TRUE(runner.Inspect().troubles.empty());
  EXPECT_TRUE(ran.Wait());
}

TEST(HookRunner, OnlyACallThatOutlastsItsLimitIsOverdue) {
  Latch release;
  std::atomic<int> wakes = 0;
  HookRunner runner(nullptr, 0);
  runner.SetActivityCallback([&] { ++wakes; });
  Block(runner.AddQueue("late", absl::ZeroDuration()), release);
  Block(runner.AddQueue("in time", absl::Hours(1)), release);
  EXPECT_EQ(wakes, 1);
  const HookRunner::Inspection inspection = runner.Inspect();
  release.Open();
  ASSERT_EQ(inspection.troubles.size(), 1U);
  EXPECT_EQ(inspection.troubles[0].hook, "late");
  EXPECT_TRUE(inspection.troubles[0].start_error.ok());
}

}  // namespace
}  // namespace mooring::base
