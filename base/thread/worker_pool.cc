#include "base/thread/worker_pool.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <map>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/thread/mutex.h"
#include "base/thread/start_thread.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

using Clock = std::chrono::steady_clock;
using Jobs = std::map<uint64_t, std::function<void()>>;

// This is longer than the period of the machine's polls, so that an idle node starts no threads.
constexpr absl::Duration kIdleTimeout = absl::Seconds(15);
constexpr absl::Duration kShutdownWait = absl::Milliseconds(200);

}  // namespace

struct WorkerPool::State {
  State(size_t max_threads, size_t quick_threads)
      : max_threads(max_threads), quick_threads(quick_threads) {}

  void Work() {
    MutexLock lock(mutex);
    const auto has_work = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
      return stopping || !queue.empty();
    };
    while (mutex.Await(has_work, kIdleTimeout) && !stopping) {
      Jobs::node_type job = queue.extract(queue.begin());
      --idle;
      const auto entry = running.insert(running.end(), Clock::now());
      lock.Unlock();
      job.mapped()();
      job = {};
      lock.Lock();
      running.erase(entry);
      // Spare threads would share out the next polls, and so cost a wake-up each.
      if (++idle > quick_threads && queue.empty()) break;
    }
    --idle;
    mutex.NotifyAll();
  }

  const size_t max_threads;
  const size_t quick_threads;
  Mutex mutex;
  Jobs queue ABSL_GUARDED_BY(mutex);
  std::list<Clock::time_point> running ABSL_GUARDED_BY(mutex);  // When each running job began.
  size_t idle ABSL_GUARDED_BY(mutex) = 0;
  bool stopping ABSL_GUARDED_BY(mutex) = false;
};

WorkerPool::WorkerPool(size_t max_threads, size_t quick_threads)
    : state_(std::make_shared<State>(max_threads, quick_threads)) {}

WorkerPool::~WorkerPool() {
  State& state = *state_;
  Jobs dropped;
  const MutexLock lock(state.mutex);
  dropped.swap(state.queue);
  state.stopping = true;
  state.mutex.NotifyAll();
  state.mutex.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                        state.mutex) { return state.idle == 0 && state.running.empty(); },
                    kShutdownWait);
}

void WorkerPool::Add(uint64_t id, std::function<void()> job) {
  const MutexLock lock(state_->mutex);
  state_->queue.emplace(id, std::move(job));
  state_->mutex.NotifyOne();
}

void WorkerPool::Cancel(uint64_t id) {
  Jobs::node_type dropped;  // It is destroyed after the lock is released.
  const MutexLock lock(state_->mutex);
  dropped = state_->queue.extract(id);
}

absl::StatusOr<bool> WorkerPool::StartWorkersIfNeeded() {
  State& state = *state_;
  const MutexLock lock(state.mutex);
  const Clock::time_point recently = Clock::now() - absl::ToChronoNanoseconds(kQuick);
  const size_t quick = std::ranges::count_if(
      state.running, [&](Clock::time_point began) { return began > recently; });
  for (; state.idle < state.queue.size(); ++state.idle) {
    if (state.idle + quick >= state.quick_threads) return false;
    if (state.idle + state.running.size() >= state.max_threads) {
      return absl::ResourceExhaustedError(
          absl::StrCat("all ", state.max_threads, " worker threads are busy"));
    }
    MOORING_ASSIGN(std::thread thread, StartThread([state = state_] { state->Work(); }));
    thread.detach();
  }
  return true;
}

}  // namespace mooring::base
