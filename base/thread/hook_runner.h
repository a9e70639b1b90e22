#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/log/log.h"
#include "base/thread/mutex.h"

namespace mooring::base {

struct HookOptions {
  std::string node;  // For LogRecord::node.
  // If false, the sink is safe on any thread and never blocks, so it needs no queue.
  bool sink_blocks = true;
  // If false, a queue's thread ends whenever the queue is empty.
  bool keep_idle_threads = true;
};

// Calls one hook, once for each task and in order, on a thread that starts with the first task. If
// a task throws, that is logged and the next one runs. A HookRunner makes and owns it. Safe on any
// thread, and no public method blocks.
class HookQueue : public std::enable_shared_from_this<HookQueue> {
 public:
  void Post(std::function<void()> task) { PostLatest("", std::move(task)); }
  // Takes the place of a queued task with the same key, and returns whether there was one.
  bool PostLatest(const std::string& key, std::function<void()> task);
  // Drops the queued task with this key, and returns whether there was one.
  bool Cancel(const std::string& key);
  // The number of tasks that have not begun.
  size_t backlog() const;

 private:
  friend class HookRunner;
  struct Activity;
  struct Task {
    std::string key;
    std::function<void()> run;
  };

  HookQueue(std::string name, absl::Duration limit, Logger log, std::shared_ptr<Activity> activity,
            bool keep_idle_thread = true);
  void StartThreadIfNeeded() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Serve();
  void Drain(absl::Duration timeout);
  void Close();
  // If the caller is this queue's task, notes that it is shutting the runner down and returns true.
  bool NoteShutdownIfCaller();
  void AwaitRunningTask(bool unless_shutting_down);
  void Join();
  // Whether this queue was made for one task, and that has ended.
  bool finished() const;

  const std::string name_;
  const absl::Duration limit_;
  const Logger log_;
  const std::shared_ptr<Activity> activity_;
  const bool keep_idle_thread_;

  mutable Mutex mutex_;
  std::list<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::list<Task>::iterator> by_key_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Duration> running_since_ ABSL_GUARDED_BY(mutex_);  // On the monotonic clock.
  bool task_is_shutting_down_ ABSL_GUARDED_BY(mutex_) = false;
  bool single_task_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status start_error_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_ ABSL_GUARDED_BY(mutex_);
};

// The one owner of the threads that run an embedder's hooks, including its log sink. Each hook has
// a queue of its own, so one that blocks delays no other. Safe on any thread.
class HookRunner {
 public:
  // A call of a hook that takes longer than this is reported as overdue.
  static constexpr absl::Duration kDefaultLimit = absl::Seconds(30);

  // Without a `sink`, log records are discarded.
  HookRunner(LogSink sink, int verbosity, HookOptions options = {});
  HookRunner(const HookRunner&) = delete;
  HookRunner& operator=(const HookRunner&) = delete;
  // Shuts down and joins the threads. A hook must not call it.
  ~HookRunner();

  // Logging never blocks. While the sink is a thousand records behind, later records are dropped
  // and counted. Copies of these may outlive the runner, and then discard their records.
  const Logger& log() const { return log_; }
  const LogSink& sink() const { return sink_; }

  // The queue lasts as long as the runner. `name` is what a wait calls the hook.
  HookQueue& AddQueue(std::string name, absl::Duration limit = kDefaultLimit);
  // Runs one task, such as a route's handler, on a thread of its own and with no time limit. Fails
  // with ResourceExhausted if no thread can be started, and with Cancelled after Shutdown.
  absl::Status Spawn(std::string name, std::function<void()> task);

  // Drops the queued tasks, gives the log half a second to catch up, and waits for the hooks that
  // are running. No hook is called afterwards. If a hook calls this, it does not wait for itself or
  // for other hooks that have called it too.
  void Shutdown();

  struct Trouble {
    std::string hook;
    absl::Status start_error;  // Why it has no thread. If this is OK, a call is overdue.
    absl::Duration limit;
  };
  struct Inspection {
    bool active = false;  // Some task is queued or running.
    std::vector<Trouble> troubles;
  };
  // Also tries again to start the threads that could not be started.
  Inspection Inspect();
  // `wake` is called, on any thread, for the first task after an Inspect or after this call. It
  // must not block or use the runner. It may be null.
  void SetActivityCallback(std::function<void()> wake);

 private:
  std::vector<std::shared_ptr<HookQueue>> Queues() const;

  const bool keep_idle_threads_;
  const std::shared_ptr<HookQueue::Activity> activity_;
  const std::shared_ptr<HookQueue> log_queue_;
  const LogSink sink_;
  const Logger log_;
  mutable Mutex mutex_;
  std::vector<std::shared_ptr<HookQueue>> queues_ ABSL_GUARDED_BY(mutex_);  // The log's is last.
  bool shut_down_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace mooring::base
