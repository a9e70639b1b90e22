#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/strings/string_view.h"
#include "base/event/handle.h"

// The server's side of gRPC over HTTP/2, without threads or sockets. The gRPC library is not used
// for this because it aborts the process when it cannot start a thread.
namespace mooring::kubelet {

// The way back to the client of one call. Its methods only queue bytes.
class GrpcCall {
 public:
  virtual ~GrpcCall() = default;

  // Sends a serialised message. It replaces an earlier message that has not begun to leave, so a
  // slow client skips to the latest one and holds at most two in memory.
  virtual void Send(absl::Cord message) = 0;
  // Sends a message after the earlier ones. To bound its memory, the caller waits for AwaitDrained.
  virtual void Append(absl::Cord message) = 0;
  // Whether every message has left.
  virtual bool drained() const = 0;
  // Calls `done` once, when that is next so, but not inside this call.
  virtual void AwaitDrained(std::function<void()> done) = 0;
  // Calls `done` once with the client's next message after the first, or with nothing if there are
  // no more, but not inside this call. While nobody asks, the client is made to wait.
  virtual void Receive(std::function<void(std::optional<std::string>)> done) = 0;
  // Ends the call after the queued messages. Later messages are dropped.
  virtual void Finish(const absl::Status& status) = 0;
};

// Begins a call to `method`, such as "/package.Service/Method". The handle is destroyed when the
// call ends or its client goes away, and `call` is valid until then.
using GrpcHandler = std::function<base::Handle(const std::string& method,
                                               const std::string& request, GrpcCall& call)>;

// One connection. Its owner moves bytes between it and a socket. Used on the loop.
class GrpcSession {
 public:
  static constexpr size_t kMaxRequestBytes = size_t{512} << 10;

  // `has_output` is called when a call has queued something. It must not use the session at once.
  static std::unique_ptr<GrpcSession> Start(GrpcHandler handler, std::function<void()> has_output);
  virtual ~GrpcSession() = default;

  // Takes bytes from the client, and begins each call whose request is now complete. After an
  // error the connection must be closed.
  virtual absl::Status Receive(absl::string_view bytes) = 0;
  // Returns the next bytes for the client, or none for now. They are valid until the next call.
  // An error means that the connection is over.
  virtual absl::StatusOr<absl::string_view> NextOutput() = 0;

  virtual bool has_calls() const = 0;
};

}  // namespace mooring::kubelet
