#include "base/thread/callback_gate.h"

#include "absl/cleanup/cleanup.h"

namespace mooring::base {

void CallbackGate::Call(const std::function<void()>& call) {
  {
    const MutexLock lock(mutex_);
    if (closed_) return;
    caller_ = std::this_thread::get_id();
  }
  const absl::Cleanup returned = [this] {
    const MutexLock lock(mutex_);
    caller_ = {};
    mutex_.NotifyAll();
  };
  call();
}

void CallbackGate::Close() {
  const MutexLock lock(mutex_);
  closed_ = true;
  mutex_.Await([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return caller_ == std::thread::id() || caller_ == std::this_thread::get_id();
  });
}

}  // namespace mooring::base
