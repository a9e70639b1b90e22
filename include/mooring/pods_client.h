#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "mooring/pod.h"

namespace mooring::kubelet {

struct PodsClientOptions {
  // The kubeconfig with the credential, which needs `get` on nodes/pods. An empty string means the
  // pod's service account. The text "$KUBECONFIG" means the files in that variable, as for kubectl.
  std::string kubeconfig;

  std::string address = "127.0.0.1";  // The node's IP address.
  int port = 10250;                   // The node's secure port.
  // The CA that signed the port's certificate. The default is the CA of the kubeconfig or of the
  // service account.
  std::string ca_file;
  // The name or IP address that the certificate must have. The default is `address`. If that is a
  // loopback address, which no cluster puts in a certificate, it is this machine's host name.
  std::string tls_server_name;
  // Skips the check of the certificate, and so gives the credential to whoever answers.
  bool insecure_skip_tls_verify = false;

  // Asks the read-only port if the secure port fails. No credential is sent there, and the answer
  // is not authenticated.
  bool allow_read_only = false;
  int read_only_port = 10255;  // The node's read-only port.

  absl::Duration timeout = absl::Seconds(15);  // It applies to each port and to an exec plugin.
};

struct NodePods {
  std::vector<Pod> pods;
  std::string json;  // The v1 PodList, as sent.
  // If the list came from the read-only port, this is why the secure port failed. Otherwise it is
  // OK.
  absl::Status secure_port_error;
};

// Asks a node's agent, Mooring or a kubelet, for its pods. Blocks, and is safe on any thread. Every
// call reads the credential again, so a rotated one is picked up. A failure is never an empty list.
// Unauthenticated and PermissionDenied last until someone fixes the credential or its role.
// Unavailable and DeadlineExceeded are worth a retry.
absl::StatusOr<NodePods> ListPods(const PodsClientOptions& options);

}  // namespace mooring::kubelet
