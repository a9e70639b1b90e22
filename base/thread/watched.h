#pragma once

#include <utility>

#include "absl/time/time.h"
#include "base/thread/mutex.h"

namespace mooring::base {

// A value that one thread sets and other threads read or wait for.
template <typename T>
class Watched {
 public:
  void Set(T value) {
    const MutexLock lock(mutex_);
    value_ = std::move(value);
    mutex_.NotifyAll();
  }

  T Get() const {
    const MutexLock lock(mutex_);
    return value_;
  }

  // Returns the value as soon as `wanted` accepts it, or whatever it is when the time is up.
  template <typename Predicate>
  T Await(Predicate wanted, absl::Duration timeout) const {
    const MutexLock lock(mutex_);
    mutex_.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return wanted(value_); }, timeout);
    return value_;
  }

 private:
  mutable Mutex mutex_;
  T value_ ABSL_GUARDED_BY(mutex_){};
};

}  // namespace mooring::base
