#include "base/event/testing/sim_loop.h"

#include <algorithm>
#include <stdexcept>

#include "base/fs/memory_files.h"

namespace mooring::sim {
namespace {

constexpr uint64_t kMaxTasksPerInstant = 1'000'000;

}  // namespace

SimLoop::SimLoop(uint64_t seed) : random_state_(seed) {}

SimLoop::~SimLoop() {
  // One at a time, since a task may own the handle of another.
  while (!tasks_->empty()) tasks_->extract(tasks_->begin());
}

SimLoop::Key SimLoop::Add(absl::Duration delay, std::function<void()> task) {
  const Key key(elapsed_ + std::max(delay, absl::ZeroDuration()), next_task_++);
  tasks_->emplace(key, std::move(task));
  return key;
}

void SimLoop::Post(std::function<void()> task) { Add(absl::ZeroDuration(), std::move(task)); }

base::Handle SimLoop::After(absl::Duration delay, std::function<void()> task) {
  return base::Handle([weak = std::weak_ptr(tasks_), key = Add(delay, std::move(task))] {
    if (const auto tasks = weak.lock()) tasks->extract(key);
  });
}

base::Handle SimLoop::Offload(std::function<void()> work, std::function<void()> done) {
  const auto step = std::make_shared<base::Handle>();
  *step = After(Between({}, offload_time_ / 2), [this, step = step.get(), work = std::move(work),
                                                 done = std::move(done)]() mutable {
    work();
    *step = After(Between({}, offload_time_ / 2), std::move(done));
  });
  return base::Handle([step] { step->Reset(); });
}

base::Handle SimLoop::WatchDirectory(const std::string& path, std::function<void()> changed) {
  struct Watch {
    base::Handle subscription;
    base::Handle call;
  };
  const auto watch = std::make_shared<Watch>();
  watch->subscription =
      file_changed_.Subscribe([this, watch = watch.get(), watched = base::NormalPath(path),
                               changed = std::move(changed)](const std::string& directory) {
        if (directory == watched) watch->call = After(absl::ZeroDuration(), changed);
      });
  return base::Handle([watch] { *watch = {}; });
}

void SimLoop::FileChanged(const std::string& path) {
  file_changed_.Emit(base::NormalPath(path + "/.."));
}

// SplitMix64, which unlike the standard distributions gives the same numbers everywhere.
uint64_t SimLoop::Random() {
  uint64_t z = random_state_ += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

absl::Duration SimLoop::Between(absl::Duration low, absl::Duration high) {
  if (high <= low) return low;
  return low + absl::Microseconds(Below(absl::ToInt64Microseconds(high - low) + 1));
}

bool SimLoop::RunOne(absl::Duration until) {
  if (tasks_->empty() || tasks_->begin()->first.first > until) {
    if (std::exchange(elapsed_, until) != until) tasks_this_instant_ = 0;
    return false;
  }
  const auto task = tasks_->extract(tasks_->begin());
  if (std::exchange(elapsed_, task.key().first) != task.key().first) tasks_this_instant_ = 0;
  if (++tasks_this_instant_ > kMaxTasksPerInstant) {
    throw std::runtime_error("the loop spins: a million tasks ran while no time passed");
  }
  task.mapped()();
  return true;
}

void SimLoop::RunFor(absl::Duration duration) {
  const absl::Duration until = elapsed_ + duration;
  while (RunOne(until)) {
  }
}

bool SimLoop::RunUntil(const std::function<bool()>& condition, absl::Duration limit) {
  const absl::Duration until = elapsed_ + limit;
  while (!condition()) {
    if (!RunOne(until)) return condition();
  }
  return true;
}

}  // namespace mooring::sim
