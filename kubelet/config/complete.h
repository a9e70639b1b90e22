#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kubelet/config/draft.h"
#include "mooring/options.h"

namespace mooring::kubelet {

// Returns the Node's name for a value of --hostname-override, which may be empty.
std::string NodeName(absl::string_view given);

// Refuses values out of range and settings that contradict each other. The fields that Complete
// fills in may still be empty. An error says where the setting was made, if `origins` has it.
absl::Status CheckSettings(const Options& options, const Origins& origins);

// Checks the options, fills in node_name, cert_dir and kubeconfig, and makes paths absolute.
// It reads and writes no file.
absl::StatusOr<Options> Complete(Options options);

}  // namespace mooring::kubelet
