#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kube/config/kubeconfig.h"
#include "kubelet/join/join_request.h"

namespace mooring::kubelet {

// How discovery reaches the API server and waits. Both functions block.
struct DiscoveryIo {
  // GETs `path` as JSON on a new connection, anonymously if `token` is empty. Its errors are those
  // of kube::Client, plus FailedPrecondition if the server's certificate is refused.
  std::function<absl::StatusOr<std::string>(const kube::Cluster& cluster, const std::string& token,
                                            const std::string& path)>
      get;
  // Pauses for about a second before a retry. Returns false if the time for the join is over.
  std::function<bool(const absl::Status& failure)> pause;
};

struct DiscoveredCluster {
  std::string ca_pem;
  // Whether the cluster's kubelet-config ConfigMap has its kubelets request serving certificates.
  bool server_tls_bootstrap = false;
};

// Establishes trust in a cluster by kubeadm's token discovery:
//
//  1. It reads the cluster-info ConfigMap anonymously, without verifying the server.
//  2. It checks the token's signature over the kubeconfig in it, which shows that the cluster
//     knows the token.
//  3. It finds the CAs in that kubeconfig whose public keys are pinned.
//  4. It reads cluster-info again, verifying the server against those CAs, and compares the two.
//  5. Only now does it send the token, to learn whether the cluster still accepts it.
//
// An error says what to do next, and never holds the token's secret.
absl::StatusOr<DiscoveredCluster> DiscoverCluster(const JoinRequest& request,
                                                  const DiscoveryIo& io);

}  // namespace mooring::kubelet
