#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/thread/hook_runner.h"
#include "kubelet/streams/channels.h"
#include "kubelet/streams/connection.h"
#include "mooring/http.h"
#include "mooring/streams.h"

// Each of these serves one request on the route's thread, and calls its handler on other threads,
// which `runner` gives. Each returns when the client has gone, with its handlers' streams closed.
namespace mooring::kubelet::streams {

void ServeLogs(HttpExchange& exchange, const LogRequest& request,
               const std::function<absl::Status(const LogRequest&, Stream&)>& handler,
               base::HookRunner& runner);

// A connection that has been upgraded.
struct Upgraded {
  std::shared_ptr<Connection> connection;
  std::shared_ptr<Channels> channels;
  bool spdy = false;  // The client opens each channel. Otherwise they have fixed numbers.
};

// It serves attach too.
void ServeExec(const Upgraded& client, const ExecRequest& request, absl::Duration idle_timeout,
               const std::function<absl::StatusOr<int>(const ExecRequest&, Stream&)>& handler,
               base::HookRunner& runner);

// The most connections that one session forwards at a time. Each has a thread.
inline constexpr size_t kMaxForwardedConnections = 128;

// Without SPDY, there is one connection to each of `ports`.
void ServePortForward(
    const Upgraded& client, const StreamTarget& target, const std::vector<int>& ports,
    const std::function<absl::Status(const PortForwardRequest&, Stream&)>& handler,
    base::HookRunner& runner);

}  // namespace mooring::kubelet::streams
