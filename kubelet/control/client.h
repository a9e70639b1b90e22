#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "mooring/status.h"

// Blocking calls to the control API of the agent that runs with `root_dir`. They fail with NotFound
// if nothing listens there.
namespace mooring::kubelet::control {

struct LiveStatus {
  AgentStatus status;
  absl::Duration lease_duration;  // Zero if the agent is too old to say.
};
absl::StatusOr<LiveStatus> GetStatus(const std::string& root_dir);

struct Pods {
  std::string json;    // A v1 PodList.
  bool stale = false;  // The agent has lost the API server since it made the list.
};
absl::StatusOr<Pods> ListPods(const std::string& root_dir);

// Returns the new certificate once it is in use.
absl::StatusOr<CertificateInfo> Rotate(const std::string& root_dir, CertificateKind kind,
                                       absl::Duration timeout);

}  // namespace mooring::kubelet::control
