#pragma once

#include <functional>
#include <thread>

#include "base/thread/mutex.h"

namespace mooring::base {

// Stands between a callback and the thread that calls it, so that the callback's owner can be sure
// that no call is running or will follow. Safe on any thread, but one thread at a time may Call.
class CallbackGate {
 public:
  // Runs `call` unless the gate is closed.
  void Call(const std::function<void()>& call);
  // Waits for a running call, unless that call is the one that closes the gate.
  void Close();

 private:
  Mutex mutex_;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread::id caller_ ABSL_GUARDED_BY(mutex_);  // It names no thread between calls.
};

}  // namespace mooring::base
