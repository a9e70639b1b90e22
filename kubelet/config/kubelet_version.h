#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "mooring/options.h"

namespace mooring::kubelet {

// Accepts "v" followed by a semantic version, such as v1.34.3-gke.1.
absl::Status CheckKubeletVersion(absl::string_view version);

// Returns the version for status.nodeInfo.kubeletVersion.
std::string ReportedVersion(const Options& options);

// Returns the line that a kubelet prints for --version, or if `raw`, for --version=raw.
std::string FormatKubeletVersion(const Options& options, bool raw);

}  // namespace mooring::kubelet
