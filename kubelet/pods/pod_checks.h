#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "mooring/pod.h"
#include "mooring/pod_services.h"

// Pure checks of what a runtime passes in. Each fails with an InvalidArgument that names the field.
namespace mooring::kubelet {

inline constexpr size_t kMaxPodStatusBytes = size_t{256} << 10;

// Whether this could be the name of a namespace, pod, ConfigMap, Secret or service account. Such a
// name is safe in a URL and as the name of a file.
bool IsObjectName(absl::string_view name);

// Checks the namespace, name and UID.
absl::Status CheckPodIdentity(const Pod& pod);
// Checks the JSON of a v1 PodStatus against the schema of Kubernetes 1.36.
absl::Status CheckPodStatus(absl::string_view status_json);
absl::Status CheckPodEvent(const PodEvent& event);

}  // namespace mooring::kubelet
