#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fs/files.h"
#include "kube/config/kubeconfig.h"

// What the `kubeconfig` option of a client means. A path names that file. An empty one means the
// pod's service account, whatever the environment says.
namespace mooring::kube {

// This value means the files that the KUBECONFIG variable lists or, without any, the pod's service
// account. The client commands use it when they have no --kubeconfig.
inline constexpr char kKubeconfigFromEnvironment[] = "$KUBECONFIG";

inline absl::StatusOr<Kubeconfig> FindKubeconfig(base::Files& files, const std::string& option) {
  if (option.empty()) return InClusterKubeconfig(files);
  return LoadClientKubeconfig(files, option == kKubeconfigFromEnvironment ? "" : option);
}

// The kubeconfig files that FindKubeconfig reads.
inline std::vector<std::string> KubeconfigFiles(const std::string& option) {
  if (option.empty()) return {};
  return ClientKubeconfigPaths(option == kKubeconfigFromEnvironment ? "" : option);
}

}  // namespace mooring::kube
