#pragma once

#include <cstddef>
#include <functional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace mooring::kube {

// One layer of a connection: TCP, a proxy's tunnel or TLS. It can be used as soon as it is made,
// and never blocks. Reading drives its handshake, and is the only way to hear of a failure.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // How many bytes it gave, which is 0 if there are none yet. The end of the stream is an error.
  virtual absl::StatusOr<size_t> Read(absl::Span<char> buffer) = 0;
  // Keeps what it cannot send yet.
  virtual void Write(absl::string_view bytes) = 0;
  // After Read gave 0: calls `ready` once, when it is worth reading again. That may destroy it.
  virtual void WhenReadable(std::function<void()> ready) = 0;
};

}  // namespace mooring::kube
