#pragma once

#include <functional>
#include <memory>

#include "absl/time/time.h"

namespace mooring::base {

// Threads that come with work and leave without it. A few serve a burst of quick jobs, and a job
// that takes long stops counting as one of the few. Safe on any thread.
class WorkerPool {
 public:
  // How long a job counts as quick.
  static constexpr absl::Duration kQuick = absl::Milliseconds(10);

  WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  // Drops what is queued, and waits only briefly for what runs.
  ~WorkerPool();

  // Follow it with Staff.
  void Add(std::function<void()> job);
  // Starts the threads that are due. If it returns false, jobs still wait: call again after kQuick.
  bool Staff();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace mooring::base
