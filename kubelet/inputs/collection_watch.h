#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "kube/client/client.h"
#include "mooring/pod_services.h"

namespace mooring::kubelet {

// PodServices::Watch, on the loop. It refuses a bad request at once, and does not merge events.
// `changed` must not destroy the handle.
absl::StatusOr<base::Handle> WatchCollection(base::Env& env, kube::Client& client,
                                             const WatchRequest& request,
                                             std::function<void(const WatchEvent&)> changed);

// Where events are queued, one replaces the earlier one with the same key.
std::string MergeKey(const WatchEvent& event);

}  // namespace mooring::kubelet
