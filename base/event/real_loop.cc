#include "base/event/real_loop.h"

#include <fcntl.h>

#include <algorithm>
#include <cassert>
#include <chrono>
#include <future>
#include <map>
#include <random>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/event/asio_loop.h"
#include "base/event/directory_watches.h"
#include "base/event/signal.h"
#include "base/thread/mutex.h"
#include "base/thread/no_throw.h"
#include "base/thread/start_thread.h"
#include "base/thread/worker_pool.h"
#include "base/util/try.h"
#include "boost/asio/executor_work_guard.hpp"
#include "boost/asio/io_context.hpp"
#include "boost/asio/posix/stream_descriptor.hpp"
#include "boost/asio/post.hpp"
#include "boost/asio/steady_timer.hpp"

namespace mooring::base {
namespace {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;
using Task = std::function<void()>;

constexpr absl::Duration kLongestDelay = absl::Hours(24 * 365 * 100);
constexpr absl::Duration kUnwatchedPollPeriod = absl::Seconds(2);
constexpr absl::Duration kWorkerRetryPeriod = absl::Milliseconds(250);

// Lets off-loop work, which may outlive the loop, post its result if the loop still exists.
struct LoopRef {
  Mutex mutex;
  Loop* loop ABSL_GUARDED_BY(mutex) = nullptr;
};

class AsioLoop final : public RealLoop {
 public:
  explicit AsioLoop(LoopOptions options) : options_(std::move(options)) { SetLoopRef(this); }

  absl::Status StartThread() {
    if (directories_.descriptor() >= 0) {
      AddDescriptor(fcntl(directories_.descriptor(), F_DUPFD_CLOEXEC, 0),
                    [this] { ReportDirectories(); });
    }
    MOORING_ASSIGN(thread_, base::StartThread([this] {
                     while (!io_.stopped()) LogIfThrown(CatchExceptions([this] { io_.run(); }));
                   }));
    return absl::OkStatus();
  }

  ~AsioLoop() override {
    io_.stop();
    if (thread_.joinable()) thread_.join();
    alive_.reset();
    SetLoopRef(nullptr);
  }

  asio::io_context& io() { return io_; }

  absl::Time Now() const override { return absl::FromChrono(std::chrono::system_clock::now()); }
  MonoTime Mono() const override { return {absl::FromChrono(Clock::now().time_since_epoch())}; }
  void Post(Task task) override { asio::post(io_, std::move(task)); }

  uint64_t Random() override {
    AssertOnLoop();
    return random_();
  }

  void AssertOnLoop() const override { assert(OnLoop() && "this must be called on the loop"); }

  void Run(const Task& task) override {
    if (OnLoop()) return task();
    // The caller gets any exception that the task throws.
    const auto packaged = std::make_shared<std::packaged_task<void()>>(std::cref(task));
    std::future<void> finished = packaged->get_future();
    Post([packaged] { (*packaged)(); });
    finished.get();
  }

  Handle After(absl::Duration delay, Task task) override {
    AssertOnLoop();
    const std::pair key(Clock::now() + absl::ToChronoNanoseconds(
                                           std::clamp(delay, absl::ZeroDuration(), kLongestDelay)),
                        next_id_++);
    timers_.emplace(key, std::move(task));
    SetAlarm();
    return WhileAlive([this, key] {
      // The task may own other handles, so it is destroyed only after it has left the map.
      if (const auto entry = timers_.extract(key)) SetAlarm();
    });
  }

  Handle Offload(Task work, Task done) override {
    AssertOnLoop();
    const uint64_t id = next_id_++;
    callbacks_.emplace(id, std::move(done));
    workers_.Add(id, [this, id, ref = ref_, work = std::move(work)]() mutable {
      const absl::Status thrown = CatchExceptions(work);
      work = nullptr;
      const MutexLock lock(ref->mutex);
      if (ref->loop == nullptr) return;
      ref->loop->Post([this, id, thrown] {
        LogIfThrown(thrown);
        // If no job is waiting for a thread any more, the retry would wake the loop for nothing.
        if (worker_retry_ && shortage_.ok() && workers_.StartWorkersIfNeeded().value_or(false))
          worker_retry_.Reset();
        // Work that threw has no result. Its owner sees it as overdue.
        const auto entry = callbacks_.extract(id);
        if (entry && thrown.ok()) entry.mapped()();
      });
    });
    StartWorkersIfNeeded();
    return WhileAlive([this, id] {
      workers_.Cancel(id);
      const auto entry = callbacks_.extract(id);
    });
  }

  Handle SubscribeToWorkerShortage(std::function<void(const absl::Status&)> changed) override {
    AssertOnLoop();
    return shortage_changed_.Subscribe(std::move(changed));
  }

  Handle WatchReadable(int descriptor, Task readable) override {
    AssertOnLoop();
    const uint64_t id = AddDescriptor(descriptor, std::move(readable));
    return WhileAlive([this, id] {
      descriptors_.extract(id).mapped().release();
      const auto entry = callbacks_.extract(id);
    });
  }

  Handle WatchDirectory(const std::string& path, Task changed) override {
    AssertOnLoop();
    if (!options_.watch_directories) return {};
    const uint64_t id = next_id_++;
    callbacks_.emplace(id, std::move(changed));
    directories_.Add(id, path);
    PollIfUnwatched();
    return WhileAlive([this, id] {
      directories_.Remove(id);
      const auto entry = callbacks_.extract(id);
    });
  }

 private:
  bool OnLoop() const { return keep_running_.get_executor().running_in_this_thread(); }

  void SetLoopRef(Loop* loop) {
    const MutexLock lock(ref_->mutex);
    ref_->loop = loop;
  }

  void LogIfThrown(const absl::Status& thrown) const {
    if (!thrown.ok()) options_.log.Error("An internal task failed", {{"err", thrown}});
  }

  // Returns a handle that calls `cancel` unless the loop has been destroyed.
  template <typename Cancel>
  Handle WhileAlive(Cancel cancel) {
    return Handle([this, alive = std::weak_ptr(alive_), cancel = std::move(cancel)] {
      if (alive.expired()) return;
      AssertOnLoop();
      cancel();
    });
  }

  // Keeps the one system timer on the earliest task, so that a cancelled one wakes nothing.
  void SetAlarm() {
    const Clock::time_point due =
        timers_.empty() ? Clock::time_point::max() : timers_.begin()->first.first;
    if (firing_ || due == alarm_.expiry()) return;
    alarm_.expires_at(due);
    alarm_.async_wait([this](const boost::system::error_code& error) {
      if (!error) FireTimers();
    });
  }

  void FireTimers() {
    // Tasks added from here on wait for the next turn.
    const std::pair end(Clock::now(), next_id_);
    firing_ = true;
    while (!timers_.empty() && timers_.begin()->first < end)
      LogIfThrown(CatchExceptions(timers_.extract(timers_.begin()).mapped()));
    firing_ = false;
    alarm_.expires_at(Clock::time_point::min());
    SetAlarm();
  }

  void StartWorkersIfNeeded() {
    if (workers_.StartWorkersIfNeeded().value_or(false) || worker_retry_) return;
    worker_retry_ = After(WorkerPool::kQuick, [this] { RetryStartingWorkers(); });
  }

  void RetryStartingWorkers() {
    worker_retry_.Reset();
    const absl::StatusOr<bool> enough = workers_.StartWorkersIfNeeded();
    if (!enough.value_or(false)) {
      worker_retry_ = After(enough.ok() ? WorkerPool::kQuick : kWorkerRetryPeriod,
                            [this] { RetryStartingWorkers(); });
    }
    if (enough.status() == shortage_) return;
    shortage_ = enough.status();
    shortage_changed_.Emit(shortage_);
  }

  // The loop closes a descriptor that is not released first.
  uint64_t AddDescriptor(int descriptor, Task readable) {
    const uint64_t id = next_id_++;
    descriptors_.try_emplace(id, io_, descriptor);
    callbacks_.emplace(id, std::move(readable));
    AwaitReadable(id);
    return id;
  }

  void AwaitReadable(uint64_t id) {
    descriptors_.at(id).async_wait(asio::posix::descriptor_base::wait_read,
                                   [this, id](const boost::system::error_code& error) {
                                     if (error || !descriptors_.contains(id)) return;
                                     LogIfThrown(CatchExceptions(Task(callbacks_.at(id))));
                                     if (descriptors_.contains(id)) AwaitReadable(id);
                                   });
  }

  void ReportDirectories() {
    for (const uint64_t id : directories_.Drain()) {
      const auto found = callbacks_.find(id);
      if (found != callbacks_.end()) Task(found->second)();
    }
    PollIfUnwatched();
  }

  void PollIfUnwatched() {
    if (polling_ || !directories_.needs_polling()) return;
    polling_ = After(kUnwatchedPollPeriod, [this] {
      polling_.Reset();
      ReportDirectories();
    });
  }

  const LoopOptions options_;
  asio::io_context io_{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running_{io_.get_executor()};
  asio::steady_timer alarm_{io_};
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  const std::shared_ptr<LoopRef> ref_ = std::make_shared<LoopRef>();
  std::mt19937_64 random_{std::random_device()() | uint64_t{std::random_device()()} << 32U};
  uint64_t next_id_ = 0;
  bool firing_ = false;
  std::map<std::pair<Clock::time_point, uint64_t>, Task> timers_;
  std::map<uint64_t, Task> callbacks_;  // For off-loop work, directories and descriptors.
  std::map<uint64_t, asio::posix::stream_descriptor> descriptors_;
  WorkerPool workers_{WorkerPool::kDefaultMaxThreads, options_.quick_threads};
  DirectoryWatches directories_;
  absl::Status shortage_;
  Signal<const absl::Status&> shortage_changed_;
  Handle worker_retry_;
  Handle polling_;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RealLoop>> RealLoop::Start(LoopOptions options) {
  try {
    auto loop = std::make_unique<AsioLoop>(std::move(options));
    MOORING_TRY(loop->StartThread());
    return loop;
  } catch (const std::exception& error) {
    // Asio throws if it cannot have its descriptors.
    return absl::ResourceExhaustedError(absl::StrCat("cannot start an event loop: ", error.what()));
  }
}

asio::io_context& IoContext(RealLoop& loop) { return dynamic_cast<AsioLoop&>(loop).io(); }

}  // namespace mooring::base
