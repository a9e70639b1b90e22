#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "kube/client/client.h"
#include "mooring/pod.h"

namespace mooring::kubelet {

// Returns the request that merges a PodStatus into the pod. The API server refuses it if another
// pod has taken that name.
absl::StatusOr<kube::Request> PodStatusPatch(const Pod& pod, const std::string& status_json);

}  // namespace mooring::kubelet
