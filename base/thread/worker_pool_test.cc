#include "base/thread/worker_pool.h"

#include <atomic>
#include <memory>

#include "base/thread/testing/latch.h"
#include "base/thread/testing/no_threads.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

// Does what the loop does, until the pool has enough threads or cannot have them.
absl::Status StartWorkers(WorkerPool& pool) {
  const Latch never;
  while (true) {
    const absl::StatusOr<bool> enough = pool.StartWorkersIfNeeded();
    if (enough.value_or(true)) return enough.status();
    never.Wait(WorkerPool::kQuick);
  }
}

TEST(WorkerPool, JobsThatHangDoNotHoldUpTheNext) {
  const auto release = std::make_shared<Latch>();
  const auto ran = std::make_shared<Latch>();
  WorkerPool pool;
  for (int id = 0; id < 10; ++id) pool.Add(id, [release] { release->Wait(); });
  pool.Add(10, [ran] { ran->Open(); });
  EXPECT_TRUE(StartWorkers(pool).ok());
  EXPECT_TRUE(ran->Wait());
  release->Open();
}

TEST(WorkerPool, JobsThatHangTakeNoMoreThanTheLimitAndCancelledOnesNeverRun) {
  struct Shared {
    Latch release;
    Latch last_ran;
    std::atomic<int> begun = 0;
  };
  const auto shared = std::make_shared<Shared>();
  WorkerPool pool(3);
  for (int id = 0; id < 20; ++id) {
    pool.Add(id, [shared] {
      ++shared->begun;
      shared->release.Wait();
    });
  }
  pool.Add(20, [shared] { shared->last_ran.Open(); });
  EXPECT_TRUE(absl::IsResourceExhausted(StartWorkers(pool)));
  EXPECT_FALSE(shared->last_ran.Wait(absl::Milliseconds(200)));
  for (int id = 3; id < 20; ++id) pool.Cancel(id);
  shared->release.Open();
  EXPECT_TRUE(shared->last_ran.Wait());
  EXPECT_LE(shared->begun, 3);
}

TEST(WorkerPool, WithOneQuickThreadAJobThatHangsStillHoldsUpNoOther) {
  const auto release = std::make_shared<Latch>();
  WorkerPool pool(WorkerPool::kDefaultMaxThreads, /*quick_threads=*/1);
  pool.Add(0, [release] { release->Wait(); });
  for (int id = 1; id < 4; ++id) {
    const auto ran = std::make_shared<Latch>();
    pool.Add(id, [ran] { ran->Open(); });
    EXPECT_TRUE(StartWorkers(pool).ok());
    EXPECT_TRUE(ran->Wait());
  }
  release->Open();
}

TEST(WorkerPool, AJobWaitsUntilAThreadCanBeStarted) {
  const auto ran = std::make_shared<Latch>();
  WorkerPool pool;
  pool.Add(0, [ran] { ran->Open(); });
  {
    const NoThreads no_threads;
    EXPECT_TRUE(absl::IsResourceExhausted(StartWorkers(pool)));
  }
  EXPECT_TRUE(StartWorkers(pool).ok());
  EXPECT_TRUE(ran->Wait());
}

}  // namespace
}  // namespace mooring::base
