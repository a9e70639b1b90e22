#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "mooring/log.h"

namespace mooring {

// Tells a tunnel which port a node's agent listens on. A Node that was created before its agent
// started has port 0, and after a restart it has the previous run's port. The gate therefore trusts
// the Node only once its Ready condition has a heartbeat from `since` or later. From then on it
// follows every change of the port.
//
// Every method is safe on any thread.
class PortGate {
 public:
  struct Options {
    // A kubeconfig that may list and watch the Node. If empty, the pod's service account is used.
    // The literal "$KUBECONFIG" finds the file as kubectl does.
    std::string kubeconfig;
    // The name of the Node to follow.
    std::string node_name;
    // When the agent was started, by this machine's clock.
    absl::Time since;
    // Ports that are always allowed on loopback, such as a runtime's streaming port.
    std::vector<int> extra_ports;
    // Receives the gate's log, and must not destroy the gate. If unset, nothing is logged.
    LogSink log;
  };

  // Fails only for bad options or files. The gate keeps working through outages of the API server.
  static absl::StatusOr<std::unique_ptr<PortGate>> Start(Options options);
  ~PortGate();

  // Unset while no port is trusted.
  std::optional<int> port() const;
  // Waits until a port is trusted. After the timeout, DeadlineExceeded says why none is.
  absl::StatusOr<int> WaitForPort(absl::Duration timeout = absl::InfiniteDuration()) const;
  // Allows 127.0.0.1 and ::1, on the trusted port or an extra one. Any other loopback port gets
  // Unavailable while no port is trusted. Everything else gets PermissionDenied.
  absl::Status AuthorizeDial(const std::string& host, int port) const;

 private:
  struct State;
  explicit PortGate(std::unique_ptr<State> state);
  const std::unique_ptr<State> state_;
};

}  // namespace mooring
