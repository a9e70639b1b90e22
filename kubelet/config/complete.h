#pragma once

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kubelet/config/draft.h"
#include "mooring/options.h"

namespace mooring::kubelet {

// Refuses values out of range and settings that contradict each other. The fields that Complete
// fills in may still be empty. An error says where the setting was made, if `origins` has it.
absl::Status CheckSettings(const Options& options, const Origins& origins);

// Checks the options, fills in node_name, cert_dir and kubeconfig, and makes paths absolute.
// It reads and writes no file.
absl::StatusOr<Options> Complete(Options options);

}  // namespace mooring::kubelet
