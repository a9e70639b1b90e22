#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/time/time.h"
#include "base/event/handle.h"

namespace mooring::base {

// A reading of the monotonic clock, which never jumps and stops while the machine is suspended.
// Only the difference between two readings has a meaning.
struct MonoTime {
  absl::Duration since_origin;

  friend MonoTime operator+(MonoTime t, absl::Duration d) { return {t.since_origin + d}; }
  friend absl::Duration operator-(MonoTime a, MonoTime b) {
    return a.since_origin - b.since_origin;
  }
  friend bool operator==(MonoTime a, MonoTime b) { return a.since_origin == b.since_origin; }
  friend bool operator<(MonoTime a, MonoTime b) { return a.since_origin < b.since_origin; }
  friend bool operator>(MonoTime a, MonoTime b) { return b < a; }
  friend bool operator<=(MonoTime a, MonoTime b) { return !(b < a); }
  friend bool operator>=(MonoTime a, MonoTime b) { return !(a < b); }
};

// The event loop that gives one or many nodes their clocks, timers, blocking work and randomness.
// Callbacks run on the loop's thread, and never before the call that set them up has returned.
// Methods must be called on that thread unless their comment says otherwise.
class Loop {
 public:
  virtual ~Loop() = default;

  // These three are safe on any thread.
  virtual absl::Time Now() const = 0;
  virtual MonoTime Mono() const = 0;
  virtual void Post(std::function<void()> task) = 0;

  // Runs `task` after `delay` on the monotonic clock; zero or less means on the next turn.
  virtual Handle After(absl::Duration delay, std::function<void()> task) = 0;

  // Runs `work` on a worker thread, then `done` on the loop. Work that hangs does not delay other
  // work. Cancelling does not stop work that has begun, so `work` must own all that it touches.
  virtual Handle Offload(std::function<void()> work, std::function<void()> done) = 0;

  // Calls `changed` after entries of the directory are written, made, renamed or removed. The
  // directory need not exist yet. It may also be called when nothing has changed.
  virtual Handle WatchDirectory(const std::string& path, std::function<void()> changed) = 0;

  // Returns a number that is good enough for jitter and names, but not for secrets.
  virtual uint64_t Random() = 0;

  // In a debug build, aborts unless the caller is on the loop's thread.
  virtual void AssertOnLoop() const {}
};

// Loop::Offload for work that returns a value, which `done` receives.
template <typename Work, typename Done>
Handle Compute(Loop& loop, Work work, Done done) {
  auto result = std::make_shared<std::optional<std::invoke_result_t<Work>>>();
  return loop.Offload([result, work = std::move(work)]() mutable { result->emplace(work()); },
                      [result, done = std::move(done)]() mutable { done(std::move(**result)); });
}

}  // namespace mooring::base
