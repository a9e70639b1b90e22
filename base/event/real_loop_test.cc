#include "base/event/real_loop.h"

#include <sys/resource.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "base/fs/files.h"
#include "base/fs/testing/temp_directory.h"
#include "base/thread/testing/latch.h"
#include "base/thread/testing/no_threads.h"
#include "base/thread/watched.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

class RealLoopTest : public testing::Test {
 protected:
  ~RealLoopTest() override {
    if (loop_) loop_->Run([this] { work_.clear(); });
  }

  Latch done_;
  Watched<std::string> last_logged_;
  std::vector<Handle> work_;
  std::unique_ptr<RealLoop> loop_ =
      RealLoop::Start({.log = Logger([this](const LogRecord& r) { last_logged_.Set(r.text); }, 0)})
          .value();
};

TEST_F(RealLoopTest, TimersFireInTheOrderOfTheirDeadlinesUnlessCancelled) {
  std::string order;
  loop_->Run([&] {
    work_.push_back(loop_->After(absl::ZeroDuration(), [&] { order += 'a'; }));
    work_.push_back(loop_->After(absl::InfiniteDuration(), [&] { order += 'x'; }));
    loop_->After(absl::ZeroDuration(), [&] { order += 'x'; }).Reset();
    work_.push_back(loop_->After(-absl::Hours(1), [&] { order += 'b'; }));
    work_.push_back(loop_->After(absl::Milliseconds(20), [&] { done_.Open(); }));
    EXPECT_EQ(order, "");
  });
  ASSERT_TRUE(done_.Wait());
  EXPECT_EQ(order, "ab");
}

TEST_F(RealLoopTest, ATaskThatThrowsIsLoggedAndTheLoopGoesOn) {
  loop_->Post([] { throw std::runtime_error("posted"); });
  loop_->Run([&] {
    EXPECT_TRUE(absl::StrContains(last_logged_.Get(), "posted"));
    work_.push_back(loop_->After(absl::ZeroDuration(), [] { throw std::runtime_error("timer"); }));
    work_.push_back(loop_->After(absl::Milliseconds(1), [&] { done_.Open(); }));
  });
  ASSERT_TRUE(done_.Wait());
  EXPECT_TRUE(absl::StrContains(last_logged_.Get(), "timer"));
  EXPECT_THROW(loop_->Run([] { throw std::runtime_error("run"); }), std::runtime_error);
}

TEST_F(RealLoopTest, WorkThatHangsDelaysNeitherOtherWorkNorTheLoopsEnd) {
  const auto release = std::make_shared<Latch>();
  int result = 0;
  loop_->Run([&] {
    for (int i = 0; i < 6; ++i) {
      work_.push_back(loop_->Offload([release] { release->Wait(); }, [] { FAIL(); }));
    }
    work_.push_back(Compute(
        *loop_, [] { return 7; },
        [&](int value) {
          result = value;
          done_.Open();
        }));
  });
  ASSERT_TRUE(done_.Wait());
  EXPECT_EQ(result, 7);
  loop_.reset();
  work_.clear();  // Handles may outlive their loop.
  release->Open();
}

TEST_F(RealLoopTest, WorkWithoutAThreadIsReportedAndRunsLater) {
  Watched<absl::Status> shortage;
  {
    const NoThreads no_threads;
    loop_->Run([&] {
      work_.push_back(
          loop_->SubscribeToWorkerShortage([&](const auto& now) { shortage.Set(now); }));
      work_.push_back(loop_->Offload([] {}, [&] { done_.Open(); }));
    });
    EXPECT_TRUE(absl::IsResourceExhausted(
        shortage.Await([](const auto& status) { return !status.ok(); }, absl::Minutes(1))));
  }
  ASSERT_TRUE(done_.Wait());
  EXPECT_TRUE(shortage.Get().ok());
}

TEST_F(RealLoopTest, AWriteToAWatchedDirectoryWakesTheWatcher) {
  const TempDirectory directory;
  loop_->Run(
      [&] { work_.push_back(loop_->WatchDirectory(directory.path(), [&] { done_.Open(); })); });
  ASSERT_TRUE(RealFiles()->Write(directory.path() + "/file", "", 0600).ok());
  EXPECT_TRUE(done_.Wait());
}

TEST(RealLoop, FailsToStartWithoutAThreadOrADescriptor) {
  {
    const NoThreads no_threads;
    EXPECT_TRUE(absl::IsResourceExhausted(RealLoop::Start().status()));
  }
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{.rlim_cur = 0, .rlim_max = usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  const absl::Status started = RealLoop::Start().status();
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_TRUE(absl::IsResourceExhausted(started)) << started;
}

TEST(RealLoopDeathTest, ADebugBuildAbortsOnACallFromAnotherThread) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEBUG_DEATH(RealLoop::Start().value()->AssertOnLoop(), "on the loop");
}

}  // namespace
}  // namespace mooring::base
