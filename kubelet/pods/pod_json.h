#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "mooring/pod.h"

// Both are safe on any input. They add the kind and apiVersion to each Pod's JSON, since the items
// of a list have neither.
namespace mooring::kubelet {

absl::StatusOr<Pod> ParsePod(absl::string_view json);
absl::StatusOr<std::vector<Pod>> ParsePodList(absl::string_view json);

}  // namespace mooring::kubelet
