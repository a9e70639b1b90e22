#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "kube/client/client.h"
#include "mooring/pod.h"

namespace mooring::kubelet {

// The request that merges a PodStatus into this very pod, and into no later one of its name.
absl::StatusOr<kube::Request> PodStatusPatch(const Pod& pod, const std::string& status_json);

}  // namespace mooring::kubelet
