#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tools/cluster/audit.h"
#include "tools/cluster/http.h"
#include "tools/cluster/json.h"
#include "tools/cluster/process.h"

namespace mooring::cluster {

class Authority;

// The controller manager approves the client CSRs of users who have these ClusterRoles. The first
// is for bootstrap tokens, and the second for nodes that renew their own certificate.
inline constexpr char kNodeClientRole[] =
    "system:certificates.k8s.io:certificatesigningrequests:nodeclient";
inline constexpr char kSelfNodeClientRole[] =
    "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient";

// Polls until `condition` holds. Returns false if `timeout` passes first.
[[nodiscard]] bool Eventually(const std::function<bool()>& condition,
                              absl::Duration timeout = absl::Seconds(90));

struct ClusterOptions {
  // Whether to run kube-scheduler as well.
  bool scheduler = false;
  // Whether the API server logs requests, for Cluster::Audit.
  bool audit = true;
  // Whether every node's client certificate renewals are approved, as kubeadm arranges.
  bool approve_renewals = true;
  // The longest lifetime of a certificate that the controller manager signs.
  absl::Duration signing_duration = absl::Hours(8760);
  // These flags follow the usual ones, and so override them.
  std::vector<std::string> api_server_flags;
  std::vector<std::string> controller_manager_flags;
  // The directory to take kube-apiserver, kube-controller-manager and kube-scheduler from, which
  // chooses the Kubernetes version. If it is empty, FindTool looks for them.
  std::string programs_directory;
};

// The credentials and the server of a kubeconfig.
struct Access {
  std::string token;
  std::string client_file;  // A certificate and its key in one PEM file.
  std::string server;       // The default is the cluster's URL.
  std::string ca_file;      // The default is the cluster's CA file.
};

// A real control plane for tests: etcd, kube-apiserver and kube-controller-manager, with the Node
// authorizer, NodeRestriction and kubeadm's RBAC for bootstrap tokens. Nothing approves serving
// CSRs. Any thread may call its methods, except those that start, stop or reconfigure programs.
//
//   auto cluster = mooring::cluster::Cluster::Start().value();
//   options.bootstrap_kubeconfig = cluster->NewBootstrapKubeconfig().value();
class Cluster {
 public:
  // First moves the program into a namespace of its own (see EnterNamespace), so call it before
  // starting any thread. The programs are found by FindTool.
  static absl::StatusOr<std::unique_ptr<Cluster>> Start(ClusterOptions options = {});
  ~Cluster();

  // The serving certificate also names 127.0.0.2, 127.0.0.3, ::1, localhost and api.test.
  std::string url() const;
  int port() const;
  // The directory is deleted when the test program ends.
  const std::string& directory() const;
  std::string ca_file() const { return directory() + "/ca.crt"; }
  std::string admin_kubeconfig() const { return directory() + "/admin.kubeconfig"; }
  // The certificate and key with which the API server calls nodes.
  std::string kubelet_client_file() const { return directory() + "/kubelet-client.pem"; }
  const Authority& authority() const;

  // Makes a bootstrap token. Its user is "system:bootstrap:" and its first six characters. Without
  // `approved` it may file CSRs, but they stay pending.
  absl::StatusOr<std::string> NewToken(bool approved = true);
  // Writes a kubeconfig with a new token, and returns its path.
  absl::StatusOr<std::string> NewBootstrapKubeconfig();
  // Returns the text of a kubeconfig.
  std::string Kubeconfig(const Access& access) const;
  // Binds a ClusterRole to a "User" or "Group". Returns the path of the binding.
  absl::StatusOr<std::string> Bind(const std::string& role, const std::string& kind,
                                   const std::string& subject);

  // These call the API server as an administrator. A body is JSON, and for PATCH a merge patch.
  HttpClient& admin();
  absl::StatusOr<Json> Call(const std::string& method, const std::string& path,
                            const std::string& body = "");
  absl::StatusOr<Outcome> Kubectl(std::vector<std::string> args, const std::string& input = "");

  // Returns matching requests from the audit log. The log omits the administrator and the control
  // plane, except for the controller manager's watch on CSRs.
  std::vector<AuditEvent> Audit(const AuditQuery& query);

  // These cause a real outage. StartApiServer also restarts the controllers, whose back-off would
  // otherwise last a minute.
  void StopApiServer();
  absl::Status StartApiServer();

  // Restarts the API server and the controllers. The flags replace those of ClusterOptions.
  absl::Status Restart(std::vector<std::string> api_server_flags = {},
                       std::vector<std::string> controller_manager_flags = {});

  // Makes `signer` the cluster's CA, and restarts the control plane. It signs CSRs and the control
  // plane's own certificates. `trusted_pem` becomes the content of ca_file(), which the API server
  // also uses to verify clients and nodes. It must contain the signer's certificate.
  absl::Status ReplaceAuthority(const Authority& signer, const std::string& trusted_pem);

  // Makes the API server present another certificate, and restarts the control plane. `pem` holds
  // the leaf, any intermediates and the key. The leaf must name 127.0.0.1, and ca_file() must
  // verify it. To serve other chains beside this one, pass --tls-sni-cert-key instead.
  absl::Status ReplaceServingChain(const std::string& pem);

  // Copies etcd's data without an outage, and returns the path of the copy.
  absl::StatusOr<std::string> SnapshotEtcd();
  // Restarts etcd on a snapshot, and then the control plane. Resource versions go backwards, as
  // they do after a real restore.
  absl::Status RestoreEtcd(const std::string& snapshot);
  // Restores etcd but leaves the API server running, as an operator who forgets to restart it does.
  absl::Status RestoreEtcdAlone(const std::string& snapshot);

  // Returns the end of each program's log.
  std::string Logs() const;

 private:
  struct State;
  explicit Cluster(std::unique_ptr<State> state);
  absl::Status StartEtcd();
  absl::Status StartControllers();
  absl::Status GrantRoles();

  std::unique_ptr<State> state_;
};

}  // namespace mooring::cluster
