#include "base/event/real_loop.h"

#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include "base/event/asio_loop.h"
#include "base/event/directory_watches.h"
#include "base/thread/worker_pool.h"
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
constexpr absl::Duration kBlindPollPeriod = absl::Seconds(2);

// How off-loop work, which may outlive the loop, gets back to it.
struct WayBack {
  std::mutex mutex;
  Loop* loop = nullptr;
};

class AsioLoop final : public RealLoop {
 public:
  AsioLoop() {
    way_back_->loop = this;
    if (directories_.descriptor() >= 0) {
      inotify_.assign(fcntl(directories_.descriptor(), F_DUPFD_CLOEXEC, 0));
      AwaitInotify();
    }
    thread_ = std::thread([this] { io_.run(); });
  }

  ~AsioLoop() override {
    io_.stop();
    thread_.join();
    alive_.reset();
    const std::lock_guard lock(way_back_->mutex);
    way_back_->loop = nullptr;
  }

  asio::io_context& io() { return io_; }

  absl::Time Now() const override { return absl::FromChrono(std::chrono::system_clock::now()); }
  MonoTime Mono() const override { return {absl::FromChrono(Clock::now().time_since_epoch())}; }
  void Post(Task task) override { asio::post(io_, std::move(task)); }
  uint64_t Random() override { return random_(); }

  void Run(const Task& task) override {
    if (io_.get_executor().running_in_this_thread()) return task();
    const auto done = std::make_shared<std::promise<void>>();
    const std::future<void> finished = done->get_future();
    Post([&task, done] {
      task();
      done->set_value();
    });
    finished.wait();
  }

  Handle After(absl::Duration delay, Task task) override {
    const std::pair key(Clock::now() + absl::ToChronoNanoseconds(
                                           std::clamp(delay, absl::ZeroDuration(), kLongestDelay)),
                        next_id_++);
    timers_.emplace(key, std::move(task));
    SetAlarm();
    return WhileAlive([this, key] {
      // The task dies after the map is whole again, since it may own other handles.
      if (const auto entry = timers_.extract(key)) SetAlarm();
    });
  }

  Handle Offload(Task work, Task done) override {
    const uint64_t id = next_id_++;
    const auto cancelled = std::make_shared<std::atomic<bool>>(false);
    callbacks_.emplace(id, std::move(done));
    workers_.Add([this, id, cancelled, way_back = way_back_, work = std::move(work)]() mutable {
      if (*cancelled) return;
      std::exchange(work, nullptr)();
      const std::lock_guard lock(way_back->mutex);
      if (way_back->loop == nullptr) return;
      way_back->loop->Post([this, id] {
        if (const auto entry = callbacks_.extract(id)) entry.mapped()();
      });
    });
    StaffWorkers();
    return WhileAlive([this, id, cancelled] {
      *cancelled = true;
      const auto entry = callbacks_.extract(id);
    });
  }

  Handle WatchDirectory(const std::string& path, Task changed) override {
    const uint64_t id = next_id_++;
    callbacks_.emplace(id, std::move(changed));
    directories_.Add(id, path);
    PollIfBlind();
    return WhileAlive([this, id] {
      directories_.Remove(id);
      const auto entry = callbacks_.extract(id);
    });
  }

 private:
  Handle WhileAlive(Task cancel) {
    return Handle([alive = std::weak_ptr(alive_), cancel = std::move(cancel)] {
      if (!alive.expired()) cancel();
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
      timers_.extract(timers_.begin()).mapped()();
    firing_ = false;
    alarm_.expires_at(Clock::time_point::min());
    SetAlarm();
  }

  void StaffWorkers() {
    if (workers_.Staff() || staffing_) return;
    staffing_ = After(WorkerPool::kQuick, [this] {
      staffing_.Reset();
      StaffWorkers();
    });
  }

  void AwaitInotify() {
    inotify_.async_wait(asio::posix::descriptor_base::wait_read,
                        [this](const boost::system::error_code& error) {
                          if (error) return;
                          AwaitInotify();
                          ReportDirectories();
                        });
  }

  void ReportDirectories() {
    for (const uint64_t id : directories_.Drain()) {
      const auto found = callbacks_.find(id);
      if (found != callbacks_.end()) Task(found->second)();
    }
    PollIfBlind();
  }

  void PollIfBlind() {
    if (polling_ || !directories_.any_blind()) return;
    polling_ = After(kBlindPollPeriod, [this] {
      polling_.Reset();
      ReportDirectories();
    });
  }

  asio::io_context io_{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running_{io_.get_executor()};
  asio::steady_timer alarm_{io_};
  asio::posix::stream_descriptor inotify_{io_};
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  const std::shared_ptr<WayBack> way_back_ = std::make_shared<WayBack>();
  std::mt19937_64 random_{std::random_device()() | uint64_t{std::random_device()()} << 32U};
  uint64_t next_id_ = 0;
  bool firing_ = false;
  std::map<std::pair<Clock::time_point, uint64_t>, Task> timers_;
  std::map<uint64_t, Task> callbacks_;  // Of off-loop work and of watches.
  WorkerPool workers_;
  DirectoryWatches directories_;
  Handle staffing_;
  Handle polling_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<RealLoop> RealLoop::Start() { return std::make_unique<AsioLoop>(); }

asio::io_context& IoContext(RealLoop& loop) { return dynamic_cast<AsioLoop&>(loop).io(); }

}  // namespace mooring::base
