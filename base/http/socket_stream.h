#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/thread/mutex.h"
#include "base/tls/tls.h"
#include "base/util/descriptor.h"

namespace mooring::base {

using Deadline = std::chrono::steady_clock::time_point;
Deadline DeadlineIn(absl::Duration timeout);

// Waits until the descriptor has one of poll's `events` or fails. Returns false at the deadline.
bool AwaitDescriptor(int descriptor, int events, Deadline deadline);

// A non-blocking socket, with or without TLS, that never raises SIGPIPE. One thread may read while
// another writes, and any thread may call Interrupt and Closed.
class SocketStream {
 public:
  // The result of a call that does not block. If both fields are 0, the stream has ended or failed.
  struct Progress {
    size_t bytes = 0;
    int blocked_on = 0;  // POLLIN or POLLOUT: repeat the same call when the socket has that event.
  };

  explicit SocketStream(Descriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }
  // The certificates that the peer sent, in DER, leaf first.
  std::vector<std::string> PeerChain() const;
  // How many bytes TLS has read from the socket.
  size_t TlsBytesRead() const;

  // These calls never block.

  // `ssl` must be in its connect or accept state.
  void StartTls(bssl::UniquePtr<SSL> ssl);
  // Returns the event to wait for, kNeedsSignature, or 0 once the handshake is complete. After an
  // error the stream is plain again. InvalidArgument means that the peer sent plain HTTP.
  static constexpr int kNeedsSignature = -1;
  absl::StatusOr<int> TryHandshake();
  // These work as their namesakes in base/tls/tls.h do.
  SignatureWork TakeSignatureWork();
  void SupplySignature(std::string signature);
  // Appends at most one TLS record's worth of bytes to `input`.
  Progress TryReadInto(std::string& input);
  // Sends at most one TLS record's worth of `data`, which must not be empty.
  Progress TryWrite(absl::string_view data);
  // Tells the peer that no more will be sent. The stream is plain afterwards.
  void ShutdownWrites();
  // Makes every call fail, now and later.
  void Interrupt();
  // Says that the stream now carries a protocol other than HTTP.
  void MarkUpgraded() { upgraded_ = true; }
  bool upgraded() const { return upgraded_; }
  // Makes reads end as if the peer had closed its end. Writes still work.
  void InterruptReads();
  // Whether the peer has closed its end, or Interrupt was called.
  bool Closed() const;

  // These calls block.

  absl::Status Handshake(bssl::UniquePtr<SSL> ssl, Deadline deadline);
  // Waits for some bytes. Returns 0 at the end of the stream, after a failure, or at the deadline.
  size_t Read(char* buffer, size_t size, Deadline deadline);
  // Appends what Read gives, and returns whether there was any.
  bool ReadInto(std::string& input, Deadline deadline);
  // Sends all of `data`, or interrupts the stream once the peer has taken nothing for the timeout.
  bool Write(absl::string_view data, absl::Duration stall_timeout);

 private:
  Progress TryRead(char* buffer, size_t size);
  // Interprets what a call on ssl_ returned.
  Progress TlsProgress(int result) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Descriptor socket_;
  std::atomic<bool> upgraded_ = false;
  mutable Mutex mutex_;
  bssl::UniquePtr<SSL> ssl_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mooring::base
