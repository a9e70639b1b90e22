#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "mooring/pod.h"
#include "mooring/pod_services.h"
#include "mooring/pod_stats.h"
#include "mooring/streams.h"
#include "proto/runtime.pb.h"

// Converts between the runtime's public types and the messages of proto/runtime.proto. Text from a
// URL is made printable, since a client refuses a whole message if one string in it is not UTF-8.
namespace mooring::kubelet::control {

namespace v1 = ::mooring::control::v1;

v1::PodId ToMessage(const Pod& pod);
v1::ResolvedContainer ToMessage(const ResolvedContainer& container);
v1::Volume ToMessage(const VolumeFiles& files);
v1::WatchEvent ToMessage(const WatchEvent& event);
v1::StreamRequest ToMessage(const LogRequest& request);
v1::StreamRequest ToMessage(const ExecRequest& request, bool attach);
v1::StreamRequest ToMessage(const PortForwardRequest& request);

Pod FromMessage(const v1::PodId& id);
std::vector<PodStats> FromMessage(const v1::ReportPodStatsRequest& report);
absl::StatusOr<int> FromMessage(const v1::StreamOutput::Result& result);

}  // namespace mooring::kubelet::control
