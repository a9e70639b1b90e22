#include "base/thread/callback_thread.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

namespace mooring::base {

struct CallbackThread::State {
  struct Task {
    std::string key;
    std::function<void()> run;
  };

  void Serve() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return stopping || !queue.empty(); });
      if (stopping) return;
      std::function<void()> task = std::move(queue.front().run);
      queue.pop_front();
      busy = true;
      lock.unlock();
      RunGuarded(std::exchange(task, nullptr));
      lock.lock();
      busy = false;
      changed.notify_all();
    }
  }

  void RunGuarded(const std::function<void()>& task) const {
    try {
      task();
    } catch (const std::exception& error) {
      log.Error("A callback threw", {{"what", error.what()}});
    } catch (...) {
      log.Error("A callback threw");
    }
  }

  Logger log;
  std::mutex mutex;  // Guards all below.
  std::condition_variable changed;
  std::deque<Task> queue;
  bool busy = false;
  bool stopping = false;
  std::thread thread;
};

CallbackThread::CallbackThread(Logger log) : state_(std::make_shared<State>()) {
  state_->log = std::move(log);
}

CallbackThread::~CallbackThread() {
  std::unique_lock lock(state_->mutex);
  state_->stopping = true;
  state_->changed.notify_all();
  std::thread thread = std::move(state_->thread);
  lock.unlock();
  if (thread.get_id() == std::this_thread::get_id()) thread.detach();
  if (thread.joinable()) thread.join();
}

void CallbackThread::Post(std::function<void()> task) { PostLatest("", std::move(task)); }

void CallbackThread::PostLatest(const std::string& key, std::function<void()> task) {
  const std::lock_guard lock(state_->mutex);
  if (state_->stopping) return;
  auto& queue = state_->queue;
  const auto same = key.empty() ? queue.end() : std::ranges::find(queue, key, &State::Task::key);
  if (same == queue.end()) {
    queue.push_back({key, std::move(task)});
  } else {
    same->run = std::move(task);
  }
  if (!state_->thread.joinable()) state_->thread = std::thread(&State::Serve, state_);
  state_->changed.notify_all();
}

size_t CallbackThread::backlog() const {
  const std::lock_guard lock(state_->mutex);
  return state_->queue.size();
}

void CallbackThread::Drain(absl::Duration timeout) {
  std::unique_lock lock(state_->mutex);
  state_->changed.wait_for(lock, absl::ToChronoMilliseconds(timeout),
                           [this] { return state_->queue.empty() && !state_->busy; });
}

namespace {

class LogQueue {
 public:
  explicit LogQueue(LogSink sink) : sink_(std::make_shared<LogSink>(std::move(sink))) {}
  ~LogQueue() { thread_.Drain(absl::Milliseconds(500)); }

  void Write(LogRecord record) {
    if (thread_.backlog() >= kMaxBacklog) {
      ++dropped_;
      return;
    }
    if (const size_t dropped = dropped_.exchange(0); dropped > 0) {
      absl::StrAppend(&record.text, " droppedBefore=\"", dropped, "\"");
    }
    thread_.Post([sink = sink_, record = std::move(record)] { (*sink)(record); });
  }

 private:
  static constexpr size_t kMaxBacklog = 1000;

  const std::shared_ptr<LogSink> sink_;
  std::atomic<size_t> dropped_ = 0;
  CallbackThread thread_;
};

}  // namespace

LogSink NonBlockingSink(LogSink sink) {
  return [queue = std::make_shared<LogQueue>(std::move(sink))](const LogRecord& record) {
    queue->Write(record);
  };
}

}  // namespace mooring::base
