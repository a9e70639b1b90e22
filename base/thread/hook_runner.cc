#include "base/thread/hook_runner.h"

#include <atomic>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "base/thread/no_throw.h"
#include "base/thread/start_thread.h"

namespace mooring::base {
namespace {

constexpr size_t kMaxLogBacklog = 1000;
constexpr absl::Duration kLogDrainLimit = absl::Milliseconds(500);

absl::Duration MonotonicNow() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

LogSink QueuedSink(std::shared_ptr<HookQueue> queue, LogSink sink) {
  if (!sink) return nullptr;
  return [queue = std::move(queue), sink = std::make_shared<LogSink>(std::move(sink)),
          dropped = std::make_shared<std::atomic<size_t>>(0)](LogRecord record) {
    if (queue->backlog() >= kMaxLogBacklog) {
      ++*dropped;
      return;
    }
    if (const size_t count = dropped->exchange(0); count > 0) {
      absl::StrAppend(&record.text, " droppedBefore=\"", count, "\"");
    }
    queue->Post([sink, record = std::move(record)] { (*sink)(record); });
  };
}

// Every Logger has a copy of the sink, so it holds nothing but a pointer.
LogSink NamingSink(std::string node, LogSink sink) {
  if (!sink) return nullptr;
  return [shared = std::make_shared<const std::pair<std::string, LogSink>>(
              std::move(node), std::move(sink))](LogRecord record) {
    if (record.node.empty()) record.node = shared->first;
    shared->second(record);
  };
}

}  // namespace

// Tells an inspector when there is something to inspect, so that it need not poll an idle runner.
struct HookQueue::Activity {
  void Note() {
    const MutexLock lock(mutex);
    if (noted || !wake) return;
    noted = true;
    wake();
  }

  Mutex mutex;
  std::function<void()> wake ABSL_GUARDED_BY(mutex);
  bool noted ABSL_GUARDED_BY(mutex) = false;
};

HookQueue::HookQueue(std::string name, absl::Duration limit, Logger log,
                     std::shared_ptr<Activity> activity, bool keep_idle_thread)
    : name_(std::move(name)),
      limit_(limit),
      log_(std::move(log)),
      activity_(std::move(activity)),
      keep_idle_thread_(keep_idle_thread) {}

bool HookQueue::PostLatest(const std::string& key, std::function<void()> task) {
  MutexLock lock(mutex_);
  if (closed_) return false;
  if (const auto same = by_key_.find(key); same != by_key_.end()) {
    same->second->run.swap(task);
    return true;
  }
  const auto added = tasks_.insert(tasks_.end(), {key, std::move(task)});
  if (!key.empty()) by_key_[key] = added;
  StartThreadIfNeeded();
  mutex_.NotifyAll();
  lock.Unlock();
  activity_->Note();
  return false;
}

bool HookQueue::Cancel(const std::string& key) {
  const MutexLock lock(mutex_);
  const auto entry = by_key_.extract(key);
  if (entry) tasks_.erase(entry.mapped());
  return !entry.empty();
}

size_t HookQueue::backlog() const {
  const MutexLock lock(mutex_);
  return tasks_.size();
}

void HookQueue::StartThreadIfNeeded() {
  if (tasks_.empty() || thread_.joinable()) return;
  absl::StatusOr<std::thread> thread = StartThread([self = shared_from_this()] { self->Serve(); });
  start_error_ = thread.status();
  if (thread.ok()) thread_ = *std::move(thread);
}

void HookQueue::Serve() {
  MutexLock lock(mutex_);
  const auto has_work = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return closed_ || !tasks_.empty() || !keep_idle_thread_;
  };
  while (mutex_.Await(has_work) && !closed_) {
    if (tasks_.empty()) return thread_.detach();
    std::function<void()> task = std::move(tasks_.front().run);
    by_key_.erase(tasks_.front().key);
    tasks_.pop_front();
    running_since_ = MonotonicNow();
    lock.Unlock();
    const absl::Status thrown = CatchExceptions(task);
    if (!thrown.ok()) log_.Error("A hook failed", {{"hook", name_}, {"err", thrown}});
    task = nullptr;
    lock.Lock();
    running_since_.reset();
    if (single_task_) closed_ = true;
    mutex_.NotifyAll();
  }
}

void HookQueue::Drain(absl::Duration timeout) {
  const MutexLock lock(mutex_);
  StartThreadIfNeeded();
  mutex_.Await([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                   mutex_) { return tasks_.empty() || task_is_shutting_down_; },
               timeout);
}

void HookQueue::Close() {
  std::list<Task> dropped;  // They are destroyed after the lock is released.
  const MutexLock lock(mutex_);
  closed_ = true;
  by_key_.clear();
  dropped.swap(tasks_);
  mutex_.NotifyAll();
}

bool HookQueue::NoteShutdownIfCaller() {
  const MutexLock lock(mutex_);
  if (thread_.get_id() != std::this_thread::get_id()) return false;
  task_is_shutting_down_ = true;
  mutex_.NotifyAll();
  return true;
}

void HookQueue::AwaitRunningTask(bool unless_shutting_down) {
  const MutexLock lock(mutex_);
  mutex_.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !running_since_ || (unless_shutting_down && task_is_shutting_down_);
  });
}

void HookQueue::Join() {
  MutexLock lock(mutex_);
  std::thread thread = std::move(thread_);
  lock.Unlock();
  if (thread.get_id() == std::this_thread::get_id()) thread.detach();
  if (thread.joinable()) thread.join();
}

bool HookQueue::finished() const {
  const MutexLock lock(mutex_);
  return single_task_ && closed_ && !running_since_;
}

HookRunner::HookRunner(LogSink sink, int verbosity, HookOptions options)
    : keep_idle_threads_(options.keep_idle_threads),
      activity_(std::make_shared<HookQueue::Activity>()),
      log_queue_(new HookQueue("log", kDefaultLimit, Logger(), activity_, keep_idle_threads_)),
      sink_(NamingSink(std::move(options.node), options.sink_blocks
                                                    ? QueuedSink(log_queue_, std::move(sink))
                                                    : std::move(sink))),
      log_(sink_, verbosity),
      queues_{log_queue_} {}

HookRunner::~HookRunner() {
  Shutdown();
  for (const auto& queue : Queues()) queue->Join();
}

HookQueue& HookRunner::AddQueue(std::string name, absl::Duration limit) {
  std::shared_ptr<HookQueue> queue(
      new HookQueue(std::move(name), limit, log_, activity_, keep_idle_threads_));
  const MutexLock lock(mutex_);
  if (shut_down_) queue->Close();
  return **queues_.insert(queues_.end() - 1, std::move(queue));
}

absl::Status HookRunner::Spawn(std::string name, std::function<void()> task) {
  const std::shared_ptr<HookQueue> queue(
      new HookQueue(std::move(name), absl::InfiniteDuration(), log_, activity_));
  const MutexLock lock(mutex_);
  if (shut_down_) return absl::CancelledError("the hooks have been shut down");
  std::erase_if(queues_, [](const auto& other) {
    if (!other->finished()) return false;
    other->Join();
    return true;
  });
  const MutexLock queue_lock(queue->mutex_);
  queue->single_task_ = true;
  queue->tasks_.push_back({.run = std::move(task)});
  queue->StartThreadIfNeeded();
  if (queue->start_error_.ok()) queues_.insert(queues_.end() - 1, queue);
  return queue->start_error_;
}

std::vector<std::shared_ptr<HookQueue>> HookRunner::Queues() const {
  const MutexLock lock(mutex_);
  return queues_;
}

void HookRunner::Shutdown() {
  {
    const MutexLock lock(mutex_);
    shut_down_ = true;
  }
  const std::vector<std::shared_ptr<HookQueue>> queues = Queues();
  bool from_hook = false;
  for (const auto& queue : queues) {
    if (queue != log_queue_) queue->Close();
    if (queue->NoteShutdownIfCaller()) from_hook = true;
  }
  for (const auto& queue : queues) {
    if (queue == log_queue_) {
      queue->Drain(kLogDrainLimit);
      queue->Close();
    }
    queue->AwaitRunningTask(from_hook);
  }
}

HookRunner::Inspection HookRunner::Inspect() {
  {
    const MutexLock lock(activity_->mutex);
    activity_->noted = false;
  }
  Inspection inspection;
  for (const auto& queue : Queues()) {
    const MutexLock lock(queue->mutex_);
    if (queue->single_task_ || (queue->tasks_.empty() && !queue->running_since_)) continue;
    inspection.active = true;
    queue->StartThreadIfNeeded();
    const bool overdue =
        queue->running_since_ && MonotonicNow() - *queue->running_since_ > queue->limit_;
    if (overdue || !queue->start_error_.ok()) {
      inspection.troubles.push_back({queue->name_, queue->start_error_, queue->limit_});
    }
  }
  return inspection;
}

void HookRunner::SetActivityCallback(std::function<void()> wake) {
  const MutexLock lock(activity_->mutex);
  activity_->wake = std::move(wake);
  activity_->noted = false;
}

}  // namespace mooring::base
