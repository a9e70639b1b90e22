#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/pki/x509.h"
#include "e2e/harness/containerd.h"
#include "e2e/harness/csrs.h"
#include "e2e/harness/harness.h"

namespace mooring::e2e {

// One machine: a name, an address, ports, a bootstrap token and a directory, on which the real
// program or a stock kubelet runs. Its CSRs are approved unless the test says otherwise. Its log
// is printed if the test fails.
//
//   Node node("worker");
//   node.flags["node-labels"] = "rack=7";
//   node.Start();
//   node.AwaitServing();
class Node {
 public:
  // Writes the bootstrap kubeconfig, for `server` (a Relay's URL, say) or else the API server.
  explicit Node(std::string name, const std::string& server = "");
  ~Node();

  // These are read at every start, and a test may change or erase any entry. Each flag is passed as
  // --KEY=VALUE. The preset ones are config, kubeconfig, bootstrap-kubeconfig, root-dir, cert-dir,
  // hostname-override, node-ip and v.
  std::map<std::string, std::string> flags;
  // The KubeletConfiguration's fields, with values in YAML. The preset ones are port, healthzPort,
  // rotateCertificates, serverTLSBootstrap, authentication and authorization.
  std::map<std::string, std::string> config;
  std::map<std::string, std::string> env;
  cluster::MachineView machine;

  void AutoApproveClient(bool on);
  void AutoApproveServing(bool on);

  // Writes the configuration and returns the flags, for an Agent in this process.
  std::vector<std::string> Args();
  // Starts `mooring run`, or another program that takes the same flags.
  void Start();
  void Start(std::vector<std::string> program);
  // Starts the stock kubelet, contained, on the same files.
  void StartKubelet(const Containerd& runtime);
  // Starts any command as this node's program, so that Await and Log apply to it.
  void Launch(const cluster::Command& command);
  // Sends SIGTERM, and returns the exit code.
  int Stop();
  void Kill();
  Process& process() { return *process_; }
  // These look at the output since the latest start.
  std::string Log() const;
  bool Logged(const std::string& text) const;

  const std::string& name() const { return name_; }
  std::string user() const { return "system:node:" + name_; }
  std::string path() const { return std::string(kNodes) + "/" + name_; }
  const std::string& address() const { return address_; }
  int port() const;
  int healthz_port() const;
  const std::string& token() const { return token_; }
  std::string bootstrap_user() const { return "system:bootstrap:" + token_.substr(0, 6); }
  const std::string& directory() const { return directory_; }
  std::string root_dir() const { return directory_ + "/root"; }
  std::string cert_dir() const { return root_dir() + "/pki"; }
  std::string kubeconfig() const { return directory_ + "/kubeconfig"; }
  std::string bootstrap_kubeconfig() const { return directory_ + "/bootstrap.kubeconfig"; }
  std::string client_file() const { return cert_dir() + "/kubelet-client-current.pem"; }
  std::string serving_file() const { return cert_dir() + "/kubelet-server-current.pem"; }

  // These return the API server's object, or null if there is none.
  Json Object() const { return Get(path()); }
  Json Condition(const std::string& type) const;
  Json Lease() const;
  Json CsiNode() const;
  std::vector<Json> Events(const std::string& reason = "") const;
  bool Ready() const;
  std::vector<Csr> ClientCsrs() const { return Csrs(name_, kClientSigner); }
  std::vector<Csr> ServingCsrs() const { return Csrs(name_, kServingSigner); }
  // Returns the node's successful writes to nodes/status.
  std::vector<AuditEvent> StatusWrites(absl::Time since = absl::InfinitePast()) const;

  // Describes the secure port as the API server calls it, with its CA and its credentials.
  cluster::Endpoint SecureEndpoint() const;
  // Sends a GET to the secure port, on a new connection.
  Reply Secure(const std::string& path) const;
  // Gets /healthz?verbose from the plain port.
  Reply Healthz() const;
  // Returns the leaf that the secure port presents, trusted or not. It is empty if there is none.
  base::Certificate ServedCertificate() const;

  // Works like e2e::Await, but gives up at once if the program has exited.
  void Await(const std::string& what, const std::function<bool()>& condition,
             absl::Duration timeout = absl::Seconds(90));
  void AwaitLog(const std::string& text);
  // After a restart the Node may still be Ready from before, so wait for StatusWrites too.
  void AwaitReady();
  // Waits until the Node is Ready and /healthz answers through the API server's proxy.
  void AwaitServing();
  // Waits for the Lease to be renewed after this call.
  void AwaitHeartbeat();
  // Waits for the healthz port to list this reason, with a remedy.
  void AwaitWait(const std::string& reason);
  // Waits until the healthz port lists no wait.
  void AwaitNoWaits();
  // Returns the first Event with this reason.
  Json AwaitEvent(const std::string& reason);
  // Starts Mooring, and waits until it serves and its status says so.
  void Join();
  // Starts Mooring again, and waits for its first status write and a heartbeat. Returns the time
  // of the start.
  absl::Time Rejoin();

  // Replaces the Node's addresses, as a cloud controller would. An IP address becomes an
  // InternalIP, and a name an InternalDNS.
  void SetAddresses(const std::vector<std::string>& addresses) const;
  // Sets --cloud-provider=external, and creates a Node that the provider has initialised.
  void UseInitialisedCloudNode();

 private:
  void WriteConfig(const std::map<std::string, std::string>& fields) const;

  std::string name_;
  std::string directory_;
  std::string address_;
  std::string token_;
  std::vector<std::string> bindings_;
  std::string earlier_logs_;
  std::unique_ptr<Process> process_;
};

}  // namespace mooring::e2e
