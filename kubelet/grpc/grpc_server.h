#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "base/event/real_loop.h"
#include "base/util/descriptor.h"
#include "kubelet/grpc/grpc_session.h"

namespace mooring::kubelet {

// Accepts connections and serves gRPC on them, all on the loop and with no thread of its own.
// Destroying it closes every connection.
class GrpcServer {
 public:
  // A further connection replaces the one that has been idle for longest.
  static constexpr size_t kMaxConnections = 256;

  // `accepted` gets the result of each attempt to accept a connection. Failures are retried.
  static std::unique_ptr<GrpcServer> Start(base::RealLoop& loop, GrpcHandler handler,
                                           std::function<void(const absl::Status&)> accepted);
  virtual ~GrpcServer() = default;

  // Accepts on this non-blocking socket from now on. Open connections carry on.
  virtual absl::Status Listen(base::Descriptor socket) = 0;
};

}  // namespace mooring::kubelet
