#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "mooring/key_store.h"

namespace mooring::kubelet {

class AgentGroup;

// A taint for the Node.
struct Taint {
  std::string key;
  std::string value;   // May be empty.
  std::string effect;  // NoSchedule, PreferNoSchedule or NoExecute.
  bool operator==(const Taint&) const = default;
};

// An Agent's settings. One that the kubelet also has means the same here; docs/configuration.md
// gives the flag and the KubeletConfiguration field for each. New fields are added at the end.
struct Options {
  // ---- Identity

  // The Node's name. If empty, it is the host name in lower case.
  std::string node_name;
  // The file that names the cluster and the node's credential. A TLS bootstrap writes it. If empty,
  // it is "kubeconfig" under root_dir.
  std::string kubeconfig;
  // The kubeconfig with which to request a client certificate whenever the node has no usable one.
  // At least one of this and `kubeconfig` must be set.
  std::string bootstrap_kubeconfig;
  // Further https URLs of the same cluster, which are tried after the kubeconfig's own server.
  std::vector<std::string> api_servers;
  // The directory for state and sockets.
  std::string root_dir = "/var/lib/kubelet";
  // The directory for certificates and keys. If empty, it is "pki" under root_dir.
  std::string cert_dir;

  // ---- Certificates

  // Whether to renew the client certificate before it expires.
  bool rotate_certificates = true;
  // Whether to request the serving certificate from the cluster, where something must approve it.
  // If false, the port serves tls_cert_file, or else a self-signed certificate.
  bool server_tls_bootstrap = false;
  // Whether to delay that request until the cloud provider has initialized the Node.
  bool wait_for_cloud_provider = true;
  // Whether the Node is NotReady while it has no valid serving certificate.
  bool ready_requires_serving_cert = false;
  // A PEM file with the serving certificate and its intermediates. It is read again when it
  // changes.
  std::string tls_cert_file;
  // The PEM file with the key for tls_cert_file. Set both or neither.
  std::string tls_private_key_file;

  // ---- The Node

  // Whether to create the Node. If false, the Agent waits for something else to create it.
  bool register_node = true;
  // Whether the Agent stops when its Node is deleted. If false, it registers the Node again.
  bool stop_on_node_deleted = false;
  // Whether a cloud controller initializes the Node and writes its addresses.
  bool external_cloud_provider = false;
  // Whether the control plane attaches and detaches this node's volumes.
  bool enable_controller_attach_detach = true;
  // The machine's ID at its provider, for the Node's spec.providerID.
  std::string provider_id;
  // The node's address, or one of each family. "0.0.0.0" and "::" only choose the family. If empty,
  // the address is chosen as the kubelet chooses it.
  std::vector<std::string> node_ips;
  // Labels for the Node. Most names under kubernetes.io and k8s.io are not a node's to set.
  std::map<std::string, std::string> node_labels;
  // Taints that the Node is created with. An existing Node is not changed.
  std::vector<Taint> register_with_taints;
  // How often the machine is inspected. A change is written to the Node's status at once.
  absl::Duration node_status_update_frequency = absl::Seconds(10);
  // How often the status is written when nothing has changed.
  absl::Duration node_status_report_frequency = absl::Minutes(5);
  // The duration in the node's Lease, which is renewed four times in that period.
  absl::Duration node_lease_duration = absl::Seconds(40);
  // The most images to list in the status, or -1 for all of them.
  int node_status_max_images = 50;

  // ---- Resources

  // Whether to read capacity, addresses and pressure from this machine. If false, they come only
  // from the embedder's Facts.
  bool inspect_host = true;
  // Whether the scheduler may place pods here, for another program to run. If false, allocatable
  // "pods" is 0.
  bool accept_pods = false;
  // The node's capacity in pods.
  int max_pods = 110;
  // If positive, lowers that capacity to this many pods for each CPU.
  int pods_per_core = 0;
  // Whether to report the capacity of root_dir's file system as "ephemeral-storage".
  bool local_storage_capacity_isolation = true;
  // What Kubernetes' own programs keep out of allocatable, such as {"memory", "1Gi"}.
  std::map<std::string, std::string> kube_reserved;
  // What the rest of the system keeps out of allocatable, in the same form.
  std::map<std::string, std::string> system_reserved;
  // CPUs to keep out of allocatable, such as "0-1,4". It replaces "cpu" in the two maps above.
  std::string reserved_system_cpus;
  // Thresholds that raise the pressure conditions and are subtracted from allocatable. No pod is
  // evicted.
  std::map<std::string, std::string> eviction_hard = {{"memory.available", "100Mi"},
                                                      {"nodefs.available", "10%"},
                                                      {"nodefs.inodesFree", "5%"},
                                                      {"imagefs.available", "15%"}};

  // ---- Ports

  // Whether to serve the secure port, which the API server calls for logs, exec and metrics.
  bool enable_server = true;
  // Whether that port serves the routes for logs, exec, attach and port forwarding.
  bool enable_debugging_handlers = true;
  // The IP address on which the secure and read-only ports listen.
  std::string address = "0.0.0.0";
  // The secure port's number. 0 takes any free port.
  int port = 10250;
  // A port that serves pods and metrics with no TLS and no authentication. 0 turns it off.
  int read_only_port = 0;
  // The IP address on which the healthz port listens.
  std::string healthz_bind_address = "127.0.0.1";
  // A plain HTTP port for liveness checks. 0 turns it off.
  int healthz_port = 10248;
  // The oldest TLS version that the secure port accepts, such as "VersionTLS13". If empty, TLS 1.2.
  std::string tls_min_version;
  // The TLS 1.2 cipher suites that it accepts, by their IANA names. If empty, a default set.
  std::vector<std::string> tls_cipher_suites;
  // A PEM file with the CAs whose client certificates it accepts. If empty, it accepts none.
  std::string client_ca_file;
  // Whether a request without credentials is treated as system:anonymous. If false, it gets a 401.
  bool anonymous_auth = false;
  // Whether to accept bearer tokens that pass a TokenReview.
  bool authentication_token_webhook = true;
  // Whether every authenticated request is allowed. If false, a SubjectAccessReview decides.
  bool authorization_always_allow = false;
  // How long the result of a TokenReview is cached.
  absl::Duration authentication_cache_ttl = absl::Minutes(2);
  // How long a SubjectAccessReview that allowed a request is cached.
  absl::Duration authorized_cache_ttl = absl::Minutes(5);
  // How long a SubjectAccessReview that denied a request is cached.
  absl::Duration unauthorized_cache_ttl = absl::Seconds(30);

  // ---- Local sockets

  // The Unix socket of a CRI runtime, on whose health Ready then depends. If empty, no runtime is
  // needed.
  std::string container_runtime_endpoint;
  // The Unix socket of the CRI image service. If empty, it is the runtime's.
  std::string image_service_endpoint;
  // Whether to register the CSI drivers whose sockets appear in "plugins_registry" under root_dir.
  bool enable_csi_plugins = true;
  // Whether to serve the control socket under root_dir, which sidecars and `mooring status` use.
  bool enable_control_api = true;

  // ---- The log

  // The level of detail, as with the kubelet's --v.
  int verbosity = 0;
  // Lines to log at start-up as information. OptionsFromFlags lists the unused settings here.
  std::vector<std::string> notes;
  // Lines to log at start-up as warnings. OptionsFromFlags reports unknown keys and the like here.
  std::vector<std::string> warnings;

  // ---- Added in 0.2.0

  // The version to report in status.nodeInfo.kubeletVersion, such as "v1.33.2". kubeadm and other
  // upgrade tools compare it with the control plane's. If empty, it is the kubelet release that
  // Mooring follows, with "+mooring.VERSION" appended.
  std::string kubelet_version;
  // The key exchange groups that the secure port accepts, by their IANA numbers (23 is P-256, 29 is
  // X25519). Their order is ignored. If empty, a default set.
  std::vector<int> tls_curve_preferences;
  // Whether the Node is created schedulable. If false, it is created cordoned.
  bool register_schedulable = true;
  // Whether allocatable is computed without subtracting eviction_hard.
  bool allocatable_ignores_eviction = false;
  // The first of these files that can be read gives status.nodeInfo.machineID.
  std::vector<std::string> machine_id_files = {"/etc/machine-id", "/var/lib/dbus/machine-id"};
  // The first of these files that can be read gives status.nodeInfo.bootID.
  std::vector<std::string> boot_id_files = {"/proc/sys/kernel/random/boot_id"};
  // Whether a new Node is annotated so that the control plane leaves the volumes of terminated pods
  // attached. Kubelets had this setting until 1.30.
  bool keep_terminated_pod_volumes = false;
  // Whether to keep the node's pods, their undelivered statuses and the ConfigMaps and Services
  // that they use under root_dir, so that a runtime gets them after a start with no network.
  bool persist_pods = false;
  // Whether to keep their Secrets and service account tokens there too. It needs persist_pods.
  bool persist_pod_secrets = false;
  // How long an exec, attach or port-forward session may carry no data before it is closed. Zero
  // means no limit.
  absl::Duration streaming_connection_idle_timeout = absl::Hours(4);
  // Where new private keys are made: "file", "tpm", "tpm:TCTI" or a pkcs11: URI. If empty, it is
  // custom_key_store, or else "file". A key that is elsewhere is replaced by a rotation.
  std::string key_store;
  // A key store of the embedder's own. If key_store is set too, this one only signs with the keys
  // that it already has, until they have been replaced.
  std::shared_ptr<KeyStore> custom_key_store;
  // The group whose threads the Agent shares. If it is null, the Agent has threads of its own.
  std::shared_ptr<AgentGroup> group;
};

// Reads the kubelet's flags (without the program's name) and the files that --config and
// --config-dir name. With no flag for a kubeconfig, it uses what `mooring join` stored in root_dir.
// An error names the flag, or the file and field. It writes nothing.
absl::StatusOr<Options> OptionsFromFlags(const std::vector<std::string>& args);

}  // namespace mooring::kubelet
