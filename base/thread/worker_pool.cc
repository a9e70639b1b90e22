#include "base/thread/worker_pool.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace mooring::base {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kQuickJobsAtOnce = 4;
// Longer than the polls of the machine and the runtime, so that an idle node starts no threads.
constexpr std::chrono::seconds kLinger(15);
constexpr std::chrono::milliseconds kLastWait(200);

}  // namespace

struct WorkerPool::State {
  void Work() {
    std::unique_lock lock(mutex);
    while (wake.wait_for(lock, kLinger, [this] { return stopping || !queue.empty(); }) &&
           !stopping) {
      std::function<void()> job = std::move(queue.front());
      queue.pop_front();
      --idle;
      const auto entry = began.insert(began.end(), Clock::now());
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
      began.erase(entry);
      ++idle;
    }
    --idle;
    left.notify_all();
  }

  std::mutex mutex;
  std::condition_variable wake;
  std::condition_variable left;
  std::deque<std::function<void()>> queue;
  std::list<Clock::time_point> began;  // One for each running job.
  size_t idle = 0;
  bool stopping = false;
};

WorkerPool::WorkerPool() : state_(std::make_shared<State>()) {}

WorkerPool::~WorkerPool() {
  std::deque<std::function<void()>> dropped;
  std::unique_lock lock(state_->mutex);
  dropped.swap(state_->queue);
  state_->stopping = true;
  state_->wake.notify_all();
  state_->left.wait_for(lock, kLastWait,
                        [this] { return state_->idle == 0 && state_->began.empty(); });
}

void WorkerPool::Add(std::function<void()> job) {
  const std::lock_guard lock(state_->mutex);
  state_->queue.push_back(std::move(job));
  state_->wake.notify_one();
}

bool WorkerPool::Staff() {
  const std::lock_guard lock(state_->mutex);
  const Clock::time_point lately = Clock::now() - absl::ToChronoNanoseconds(kQuick);
  const size_t quick =
      std::ranges::count_if(state_->began, [&](Clock::time_point began) { return began > lately; });
  for (; state_->idle < state_->queue.size(); ++state_->idle) {
    if (state_->idle + quick >= kQuickJobsAtOnce) return false;
    try {
      std::thread([state = state_] { state->Work(); }).detach();
    } catch (const std::system_error&) {
      return false;  // The system has no thread to spare just now.
    }
  }
  return true;
}

}  // namespace mooring::base
