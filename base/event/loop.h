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

// A reading of the monotonic clock, which neither steps nor counts suspend. Its zero means nothing.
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

// Time, chance and work for the logic of one or many nodes. Callbacks run on the loop's thread, and
// never before the call that set them up has returned. Only where marked may other threads call.
class Loop {
 public:
  virtual ~Loop() = default;

  // Any thread.
  virtual absl::Time Now() const = 0;
  virtual MonoTime Mono() const = 0;
  virtual void Post(std::function<void()> task) = 0;

  // Runs `task` after `delay` on the monotonic clock; zero or less means on the next turn.
  virtual Handle After(absl::Duration delay, std::function<void()> task) = 0;

  // Runs `work` off the loop, then `done` on it. Work that hangs delays no other. Cancelling does
  // not stop work that has begun, so `work` must own all that it touches.
  virtual Handle Offload(std::function<void()> work, std::function<void()> done) = 0;

  // Calls `changed` after entries of the directory are written, made, renamed or removed. The
  // directory need not exist yet. There may be calls with no change behind them.
  virtual Handle WatchDirectory(const std::string& path, std::function<void()> changed) = 0;

  // For jitter and names, not for secrets.
  virtual uint64_t Random() = 0;
};

// Loop::Offload for work that returns a value, which `done` receives.
template <typename Work, typename Done>
Handle Compute(Loop& loop, Work work, Done done) {
  auto result = std::make_shared<std::optional<std::invoke_result_t<Work>>>();
  return loop.Offload([result, work = std::move(work)]() mutable { result->emplace(work()); },
                      [result, done = std::move(done)]() mutable { done(std::move(**result)); });
}

}  // namespace mooring::base
