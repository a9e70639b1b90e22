#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/tls/tls.h"
#include "base/util/descriptor.h"

namespace mooring::base {

using Deadline = std::chrono::steady_clock::time_point;
Deadline DeadlineIn(absl::Duration timeout);

// Waits for poll's `events` on the descriptor, or for it to fail. False at the deadline.
bool AwaitDescriptor(int descriptor, int events, Deadline deadline);

// Blocking reads and writes with deadlines, over a non-blocking socket and perhaps TLS. It raises
// no SIGPIPE. One thread may read while another writes, and any may call Interrupt and Closed.
class SocketStream {
 public:
  explicit SocketStream(Descriptor socket) : socket_(std::move(socket)) {}

  // `ssl` is in its connect or accept state. After a failure the stream is still plain.
  absl::Status Handshake(bssl::UniquePtr<SSL> ssl, Deadline deadline);
  // In DER, leaf first.
  std::vector<std::string> PeerChain() const;

  // Waits for some bytes. 0 at the end of the stream, after a failure, or at the deadline.
  size_t Read(char* buffer, size_t size, Deadline deadline);
  // Appends what Read gives, and returns whether there was any.
  bool ReadInto(std::string& input, Deadline deadline);
  // Gives up when the peer has taken nothing for `patience`.
  bool Write(absl::string_view data, absl::Duration patience);

  // Ends this direction, then reads until the peer ends the other: closing a socket with unread
  // input would discard what the peer has yet to receive.
  void Finish(Deadline deadline);
  // Fails every call, now and later.
  void Interrupt();
  bool Closed() const;

 private:
  // Repeats a call of BoringSSL's while it asks for the socket. Returns its positive result, or 0.
  template <typename Call>
  int Drive(Deadline deadline, Call call);

  const Descriptor socket_;
  std::mutex mutex_;  // Held during each call on ssl_.
  bssl::UniquePtr<SSL> ssl_;
};

}  // namespace mooring::base
