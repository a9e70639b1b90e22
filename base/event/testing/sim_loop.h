#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/time/time.h"
#include "base/event/loop.h"
#include "base/event/signal.h"

namespace mooring::sim {

// A loop in virtual time, on the caller's thread. Time moves only inside the Run calls, straight to
// the next task, and all chance comes from the seed.
class SimLoop final : public base::Loop {
 public:
  // Both clocks start at 2030-01-01T00:00:00Z.
  explicit SimLoop(uint64_t seed = 1);
  ~SimLoop() override;

  absl::Time Now() const override { return TrueNow() + wall_error_; }
  base::MonoTime Mono() const override { return {elapsed_}; }
  void Post(std::function<void()> task) override;
  base::Handle After(absl::Duration delay, std::function<void()> task) override;
  // Work that is cancelled before its turn does not run.
  base::Handle Offload(std::function<void()> work, std::function<void()> done) override;
  base::Handle WatchDirectory(const std::string& path, std::function<void()> changed) override;
  uint64_t Random() override;

  // Runs all that is due without moving time.
  void RunReady() { RunFor(absl::ZeroDuration()); }
  void RunFor(absl::Duration duration);
  // Stops after the first task that makes `condition` true. False if `limit` passes first.
  [[nodiscard]] bool RunUntil(const std::function<bool()>& condition, absl::Duration limit);

  // The time in the rest of the world, which StepWall does not move.
  absl::Time TrueNow() const { return origin_ + elapsed_; }
  // Sets this machine's wall clock wrong by so much more.
  void StepWall(absl::Duration step) { wall_error_ += step; }
  // Time passes for every wall clock, but not for the monotonic one.
  void Suspend(absl::Duration duration) { origin_ += duration; }

  // Off-loop work takes a random time up to this. At first it takes none.
  void set_offload_time(absl::Duration longest) { offload_time_ = longest; }
  // Wakes those who watch the directory that holds `path`.
  void FileChanged(const std::string& path);

  // Uniform in [0, count), and in [low, high].
  uint64_t Below(uint64_t count) { return Random() % count; }
  absl::Duration Between(absl::Duration low, absl::Duration high);
  bool OneIn(uint64_t count) { return Below(count) == 0; }

 private:
  using Key = std::pair<absl::Duration, uint64_t>;
  using Tasks = std::map<Key, std::function<void()>>;

  Key Add(absl::Duration delay, std::function<void()> task);
  bool RunOne(absl::Duration until);

  uint64_t random_state_;
  absl::Time origin_ = absl::FromUnixSeconds(1'893'456'000);
  absl::Duration elapsed_;
  absl::Duration wall_error_;
  absl::Duration offload_time_;
  uint64_t next_task_ = 0;
  uint64_t tasks_this_instant_ = 0;
  base::Signal<const std::string&> file_changed_;
  std::shared_ptr<Tasks> tasks_ = std::make_shared<Tasks>();
};

}  // namespace mooring::sim
