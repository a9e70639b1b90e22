#include "base/thread/callback_thread.h"

#include <future>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

TEST(CallbackThread, ACallbackThatThrowsIsLoggedAndTheNextRuns) {
  std::string logged;
  CallbackThread thread(Logger([&](const LogRecord& record) { logged += record.text; }, 0));
  std::promise<void> next;
  thread.Post([] { throw std::runtime_error("out of widgets"); });
  thread.Post([&] { next.set_value(); });
  next.get_future().wait();
  EXPECT_TRUE(absl::StrContains(logged, "out of widgets")) << logged;
}

TEST(CallbackThread, ASlowCallbackSeesOnlyTheLatestOfEachKey) {
  std::promise<void> release;
  std::vector<int> seen;
  CallbackThread thread;
  thread.Post([&] { release.get_future().wait(); });
  for (int i = 0; i < 10; ++i)
    thread.PostLatest(i % 2 == 0 ? "even" : "odd", [&seen, i] { seen.push_back(i); });
  release.set_value();
  thread.Drain(absl::Minutes(1));
  EXPECT_EQ(seen, (std::vector<int>{8, 9}));
}

TEST(NonBlockingSink, AStuckSinkLosesRecordsRatherThanBlockAndSaysSo) {
  std::promise<void> release;
  std::promise<std::string> notice;
  bool noticed = false;
  const LogSink sink =
      NonBlockingSink([&, released = release.get_future().share()](const LogRecord& record) {
        released.wait();
        if (absl::StrContains(record.text, "droppedBefore") && !std::exchange(noticed, true))
          notice.set_value(record.text);
      });
  for (int i = 0; i < 5000; ++i) sink({.text = "chatter"});
  release.set_value();
  std::future<std::string> text = notice.get_future();
  for (int i = 0;
       i < 6000 && text.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready; ++i) {
    sink({.text = "chatter"});
  }
  ASSERT_EQ(text.wait_for(std::chrono::seconds(0)), std::future_status::ready);
  EXPECT_TRUE(absl::StartsWith(text.get(), "chatter droppedBefore="));
}

}  // namespace
}  // namespace mooring::base
