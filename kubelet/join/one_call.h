#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "kube/config/kubeconfig.h"

namespace mooring::kubelet {

// The real DiscoveryIo::get. It makes a client for this one request, so that no connection is ever
// used under other trust settings than those it was made with.
absl::StatusOr<std::string> GetOnce(const kube::Cluster& cluster, const std::string& token,
                                    const std::string& path, absl::Duration timeout);

}  // namespace mooring::kubelet
