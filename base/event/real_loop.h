#pragma once

#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/log/log.h"
#include "base/thread/worker_pool.h"

namespace mooring::base {

struct LoopOptions {
  // Gets an error if a task throws. The loop then goes on with the next task.
  Logger log;
  // If false, WatchDirectory does nothing. That suits nodes whose files are all in memory.
  bool watch_directories = true;
  // As for WorkerPool. A single node wakes up less often with one.
  size_t quick_threads = WorkerPool::kDefaultQuickThreads;
};

// The production loop, which runs on a thread of its own. Destroy it from another thread, after
// everything that uses it. That drops the queued tasks, and does not wait for off-loop work that
// hangs.
class RealLoop : public Loop {
 public:
  // Fails with ResourceExhausted if the system has no thread or descriptor for it.
  static absl::StatusOr<std::unique_ptr<RealLoop>> Start(LoopOptions options = {});

  // Runs `task` on the loop and waits for it. It is safe on any thread, including the loop's own.
  virtual void Run(const std::function<void()>& task) = 0;

  // Calls `readable` on every turn in which the descriptor, which stays the caller's, can be read.
  virtual Handle WatchReadable(int descriptor, std::function<void()> readable) = 0;

  // Calls `changed` with an error when off-loop work is held up because no worker thread can be
  // started, and with OK once it no longer is.
  virtual Handle SubscribeToWorkerShortage(std::function<void(const absl::Status&)> changed) = 0;
};

}  // namespace mooring::base
