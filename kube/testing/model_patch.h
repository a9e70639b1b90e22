#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "proto/node.pb.h"

namespace mooring::sim {

// Applies a strategic merge patch to a Node as the API server does: to the status if `status`, else
// to the labels and annotations. A stale resource version is Aborted, and a field that the model
// does not know InvalidArgument.
absl::Status ApplyPatch(absl::string_view patch, bool status, api::Node& node);

}  // namespace mooring::sim
