#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "absl/time/time.h"

namespace mooring::base {

// A std::mutex that -Wthread-safety understands: mark what it protects with ABSL_GUARDED_BY.
// absl::Mutex would do the same, but ThreadSanitizer misreads Debian's prebuilt copy of it.
class ABSL_LOCKABLE Mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

  // Releases the mutex until NotifyAll has been called and `holds` is true, or until the time is
  // up. Returns the last result of `holds`. A lambda that reads guarded fields needs
  // ABSL_EXCLUSIVE_LOCKS_REQUIRED after its parameters.
  template <typename Predicate>
  bool Await(Predicate holds, absl::Duration timeout = absl::InfiniteDuration())
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(this) {
    // An infinite timeout would overflow the clock's arithmetic.
    const auto bounded = absl::ToChronoNanoseconds(std::min(timeout, absl::Hours(24 * 365 * 100)));
    std::unique_lock lock(mutex_, std::adopt_lock);
    const bool held = changed_.wait_for(lock, bounded, holds);
    lock.release();
    return held;
  }

  // Makes every thread that is in Await check its condition again.
  void NotifyAll() { changed_.notify_all(); }
  // The same for one of them, which is enough if they all wait for the same thing.
  void NotifyOne() { changed_.notify_one(); }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
};

// Holds a Mutex until it is destroyed, except between Unlock and Lock.
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() {}

  void Unlock() ABSL_UNLOCK_FUNCTION() { lock_.unlock(); }
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock_.lock(); }

 private:
  std::unique_lock<Mutex> lock_;
};

}  // namespace mooring::base
