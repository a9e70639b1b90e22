#include "kubelet/streams/connection.h"

#include "absl/cleanup/cleanup.h"

namespace mooring::kubelet::streams {

Connection::Connection(HttpExchange& exchange, absl::Duration idle_timeout) : exchange_(exchange) {
  SetIdleTimeout(idle_timeout);
}

bool Connection::Use(const std::function<bool(HttpExchange&)>& use) {
  {
    const base::MutexLock lock(mutex_);
    if (detached_) return false;
    ++users_;
  }
  const absl::Cleanup used = [this] {
    const base::MutexLock lock(mutex_);
    --users_;
    mutex_.NotifyAll();
  };
  return use(exchange_);
}

bool Connection::Write(absl::string_view data) {
  const base::MutexLock lock(write_mutex_);
  return Use([data](HttpExchange& exchange) { return exchange.Write(data); });
}

void Connection::NoteActivity() {
  const base::MutexLock lock(mutex_);
  last_activity_ = std::chrono::steady_clock::now();
}

void Connection::SetIdleTimeout(absl::Duration limit) {
  const base::MutexLock lock(mutex_);
  idle_timeout_ = limit > absl::ZeroDuration() ? limit : absl::InfiniteDuration();
  last_activity_ = std::chrono::steady_clock::now();
}

absl::Duration Connection::TimeLeft() {
  const base::MutexLock lock(mutex_);
  return idle_timeout_ - absl::FromChrono(std::chrono::steady_clock::now() - last_activity_);
}

size_t Connection::Read(char* buffer, size_t size) {
  for (absl::Duration left = TimeLeft(); left > absl::ZeroDuration(); left = TimeLeft()) {
    const auto start = std::chrono::steady_clock::now();
    exchange_.SetReadTimeout(left);
    if (const size_t count = exchange_.Read(buffer, size)) return count;
    // Only a read that has used up its time may be tried again. A TLS error ends one early.
    if (absl::FromChrono(std::chrono::steady_clock::now() - start) < left) return 0;
  }
  AbortStuckWrite();
  return 0;
}

bool Connection::Feed(PipedStream& stream, absl::string_view data) {
  if (data.empty()) return true;
  NoteActivity();
  while (!stream.Feed(data, kPollPeriod)) {
    if (exchange_.Closed()) return false;
    if (TimeLeft() > absl::ZeroDuration()) continue;
    AbortStuckWrite();
    return false;
  }
  return true;
}

// A write that is under way when the session becomes idle has a client that does not read. The
// session's last message would wait behind it.
void Connection::AbortStuckWrite() {
  base::MutexLock lock(mutex_);
  const bool stuck = users_ > 0;
  lock.Unlock();
  if (stuck) exchange_.Close();
}

void Connection::Detach(bool close) {
  if (close) exchange_.Close();
  const base::MutexLock lock(mutex_);
  detached_ = true;
  mutex_.Await([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return users_ == 0; });
}

}  // namespace mooring::kubelet::streams
