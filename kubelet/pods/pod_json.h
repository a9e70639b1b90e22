#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "mooring/pod.h"

// Both take any bytes. Each Pod's JSON begins with its kind and version, which a list leaves out.
namespace mooring::kubelet {

absl::StatusOr<Pod> ParsePod(absl::string_view json);
absl::StatusOr<std::vector<Pod>> ParsePodList(absl::string_view json);

}  // namespace mooring::kubelet
