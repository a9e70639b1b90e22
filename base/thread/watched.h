#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "absl/time/time.h"

namespace mooring::base {

// A value that one thread sets and others read or wait on.
template <typename T>
class Watched {
 public:
  void Set(T value) {
    const std::lock_guard lock(mutex_);
    value_ = std::move(value);
    changed_.notify_all();
  }

  T Get() const {
    const std::lock_guard lock(mutex_);
    return value_;
  }

  // The value once `wanted` holds of it, or as it is when the time is up.
  template <typename Predicate>
  T Await(Predicate wanted, absl::Duration timeout) const {
    std::unique_lock lock(mutex_);
    // The clock's arithmetic would overflow on an infinite one.
    const auto bounded = absl::ToChronoMilliseconds(std::min(timeout, absl::Hours(24 * 365 * 100)));
    changed_.wait_for(lock, bounded, [&] { return wanted(value_); });
    return value_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  T value_{};
};

}  // namespace mooring::base
