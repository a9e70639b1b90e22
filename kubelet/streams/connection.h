#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/thread/mutex.h"
#include "kubelet/streams/piped_stream.h"
#include "mooring/http.h"

namespace mooring::kubelet::streams {

// A client's HttpExchange, in a form that the threads of handlers can share with the route's own
// thread and keep after that has returned. The route's thread must never wait for a handler, which
// may be calling Agent::Stop and so waiting for that thread. Safe on any thread.
class Connection {
 public:
  // How often a thread that is not reading the socket looks whether the client is still there.
  static constexpr absl::Duration kPollPeriod = absl::Milliseconds(200);

  // An `idle_timeout` of zero means no limit.
  Connection(HttpExchange& exchange, absl::Duration idle_timeout);

  // Calls `use` and returns its result, or returns false once the connection is detached.
  bool Use(const std::function<bool(HttpExchange&)>& use);
  // Sends all of `data` in one piece.
  bool Write(absl::string_view data);
  // Restarts the idle timer. Pings do not call for this, or no session would ever be idle.
  void NoteActivity();
  // Ends the session unless NoteActivity or this is called within `limit`.
  void SetIdleTimeout(absl::Duration limit);

  // The rest are for the route's thread.
  // Returns 0 once the client has gone or the session has been idle for too long.
  size_t Read(char* buffer, size_t size);
  // Gives input to a handler, and waits while that is behind. Returns false when Read would.
  bool Feed(PipedStream& stream, absl::string_view data);
  // Waits for the calls that use the exchange. With `close`, it first makes them fail.
  void Detach(bool close);

 private:
  absl::Duration TimeLeft();
  void AbortStuckWrite();

  HttpExchange& exchange_;
  base::Mutex write_mutex_;
  base::Mutex mutex_;
  absl::Duration idle_timeout_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point last_activity_ ABSL_GUARDED_BY(mutex_);
  int users_ ABSL_GUARDED_BY(mutex_) = 0;
  bool detached_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace mooring::kubelet::streams
