#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/fs/files.h"
#include "kubelet/join/discovery.h"
#include "kubelet/join/join_request.h"

namespace mooring::kubelet {

enum class JoinOutcome {
  kNew,
  // The directory already belonged to this cluster. The token, the server's address and the CA
  // bundle were replaced; the node's certificates and join.yaml were kept.
  kRefreshed,
};

// Writes the JoinFiles into `root_dir`. If the directory holds anything of another cluster, it
// writes nothing and returns FailedPrecondition. It blocks on the disk.
absl::StatusOr<JoinOutcome> StoreJoin(base::Files& files, const std::string& root_dir,
                                      const JoinRequest& request, const DiscoveredCluster& cluster);

}  // namespace mooring::kubelet
