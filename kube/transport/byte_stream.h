#pragma once

#include <cstddef>
#include <functional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "base/event/loop.h"

namespace mooring::kube {

// The message of the error that Read gives when the peer has closed the stream in an orderly way.
inline constexpr char kClosedByPeer[] = "the connection was closed";

// One layer of a connection: TCP, a proxy's tunnel or TLS. It can be used as soon as it is made,
// and never blocks. Reading drives its handshake, and is the only way to hear of a failure.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // Returns how many bytes it read, or 0 if there are none yet. The end of the stream is an error.
  virtual absl::StatusOr<size_t> Read(absl::Span<char> buffer) = 0;
  // Takes all the bytes, and buffers those that it cannot send yet.
  virtual void Write(absl::string_view bytes) = 0;
  // Call this after Read has returned 0. It calls `ready` once, when it is worth reading again.
  // `ready` may destroy the stream.
  virtual void WhenReadable(std::function<void()> ready) = 0;
  // When the lowest layer was connected or last read a byte. Before that, the clock's zero.
  virtual base::MonoTime last_received() const = 0;
};

}  // namespace mooring::kube
