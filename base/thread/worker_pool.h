#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace mooring::base {

// Runs blocking jobs on threads that start on demand and end when they have been idle for a while.
// `quick_threads` serve a burst of quick jobs. A job that takes longer than kQuick stops counting
// towards those, so that it delays no other job. Safe on any thread.
class WorkerPool {
 public:
  static constexpr absl::Duration kQuick = absl::Milliseconds(10);
  static constexpr size_t kDefaultMaxThreads = 64;
  static constexpr size_t kDefaultQuickThreads = 4;

  // Jobs that hang keep their threads. Once `max_threads` do, later jobs wait in the queue.
  explicit WorkerPool(size_t max_threads = kDefaultMaxThreads,
                      size_t quick_threads = kDefaultQuickThreads);
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  // Drops the queued jobs, and waits only briefly for the running ones.
  ~WorkerPool();

  // Queues a job, which must not throw. The caller then calls StartWorkersIfNeeded. Ids must rise
  // from one job to the next.
  void Add(uint64_t id, std::function<void()> job);
  // Drops the job unless it has begun.
  void Cancel(uint64_t id);

  // Returns whether every queued job now has a thread; if not, call it again after kQuick. Fails
  // with ResourceExhausted if a thread is needed and cannot be had.
  absl::StatusOr<bool> StartWorkersIfNeeded();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace mooring::base
