#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "proto/lease.pb.h"
#include "proto/node.pb.h"

namespace mooring::sim {

// Applies a strategic merge patch to a Node as the API server does: to the labels and annotations,
// and to the status too if `status` is set. It fails with Aborted on a stale resource version, and
// with InvalidArgument on a field that the model does not know.
absl::Status ApplyPatch(absl::string_view patch, bool status, api::Node& node);

// Applies a patch of a Lease's renew time. Returns false if it is for another resource version.
bool ApplyRenewal(absl::string_view patch, api::Lease& lease);

}  // namespace mooring::sim
