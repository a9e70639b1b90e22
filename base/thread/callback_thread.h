#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "base/log/log.h"

namespace mooring::base {

// Runs an embedder's callbacks in order, off the loop, on a thread that starts with the first one.
// An exception is logged and the next callback runs. Safe on any thread.
class CallbackThread {
 public:
  explicit CallbackThread(Logger log = {});
  CallbackThread(const CallbackThread&) = delete;
  CallbackThread& operator=(const CallbackThread&) = delete;
  // Drops what is queued and waits for the running callback, unless that is the caller.
  ~CallbackThread();

  void Post(std::function<void()> task);
  // Takes the place of a queued task with the same key, so a slow callback builds no backlog.
  void PostLatest(const std::string& key, std::function<void()> task);

  size_t backlog() const;
  // Waits until all that is queued has run, or for `timeout`.
  void Drain(absl::Duration timeout);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// A sink that never blocks: it feeds `sink` from a thread of its own. If that falls a thousand
// records behind, later ones are dropped and counted. The last copy to go drains it briefly.
LogSink NonBlockingSink(LogSink sink);

}  // namespace mooring::base
