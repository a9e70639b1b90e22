#include "kubelet/config/settings.h"

namespace mooring::kubelet {
namespace {

using enum Setting::Syntax;

constexpr Setting kIdentity[] = {
    {"", "kubeconfig", &Options::kubeconfig,
     "The `FILE` with the cluster and this node's credentials. A bootstrap writes it; with "
     "--bootstrap-kubeconfig the default is kubeconfig under --root-dir."},
    {"", "bootstrap-kubeconfig", &Options::bootstrap_kubeconfig,
     "The `FILE` with which to request a client certificate whenever the node has no usable one."},
    {"", "api-servers", &Options::api_servers,
     "Further https `URLS` of the same cluster, tried after the kubeconfig's own."},
    {"", "hostname-override", &Options::node_name, "The Node's `NAME`, if not the host name."},
    {"", "root-dir", &Options::root_dir, "The `DIRECTORY` for state and sockets."},
    {"", "cert-dir", &Options::cert_dir,
     "The `DIRECTORY` for certificates and keys, if not pki under --root-dir."},
};

constexpr Setting kCertificates[] = {
    {"rotateCertificates", "rotate-certificates", &Options::rotate_certificates,
     "Renew the node's client certificate before it expires."},
    {"serverTLSBootstrap", "rotate-server-certificates", &Options::server_tls_bootstrap,
     "Request the serving certificate from the cluster and renew it. Something must approve it, "
     "such as mooring approve."},
    {"", "wait-for-cloud-provider", &Options::wait_for_cloud_provider,
     "Request no serving certificate until the cloud provider has initialised the Node."},
    {"", "ready-requires-serving-cert", &Options::ready_requires_serving_cert,
     "Keep the Node NotReady while it has no valid serving certificate."},
    {"", "key-store", &Options::key_store,
     "Keep private keys in this `STORE`: file (the default), tpm, tpm:TCTI or a pkcs11: URI."},
    {"tlsCertFile", "tls-cert-file", &Options::tls_cert_file,
     "Serve with the certificate in this `FILE`, following changes to it.", kPath},
    {"tlsPrivateKeyFile", "tls-private-key-file", &Options::tls_private_key_file,
     "The `FILE` with the key for --tls-cert-file.", kPath},
};

constexpr Setting kNode[] = {
    {"registerNode", "register-node", &Options::register_node,
     "Create the Node if it does not exist."},
    {"", "register-schedulable", &Options::register_schedulable,
     "Create the Node schedulable. With false, it is created cordoned."},
    {"", "keep-terminated-pod-volumes", &Options::keep_terminated_pod_volumes,
     "Annotate a new Node so that the volumes of terminated pods stay attached."},
    {"", "on-node-deleted", Choice{&Options::stop_on_node_deleted, "register", "stop"},
     "The `ACTION` when the Node is deleted: register again, or stop."},
    {"", "node-ip", &Options::node_ips,
     "The node's `ADDRESSES`: one IP, or one of each family. 0.0.0.0 or :: only picks the family.",
     kLastWins},
    {"", "node-labels", &Options::node_labels, "Labels for the Node, as `KEY=VALUE,...`.", kLabels},
    {"registerWithTaints", "register-with-taints", &Options::register_with_taints,
     "Taints for a new Node, as `KEY=VALUE:EFFECT,...`."},
    {"", "cloud-provider", Choice{&Options::external_cloud_provider, "", "external"},
     "With `external`, a cloud controller initialises the Node and writes its addresses."},
    {"providerID", "provider-id", &Options::provider_id, "The machine's `ID` at its provider."},
    {"enableControllerAttachDetach", "enable-controller-attach-detach",
     &Options::enable_controller_attach_detach, "Let the control plane attach volumes."},
    {"nodeStatusUpdateFrequency", "node-status-update-frequency",
     &Options::node_status_update_frequency, "Inspect the machine once every `DURATION`."},
    {"nodeStatusReportFrequency", "", &Options::node_status_report_frequency},
    {"nodeLeaseDurationSeconds", "", InSeconds{&Options::node_lease_duration}},
    {"nodeStatusMaxImages", "node-status-max-images", &Options::node_status_max_images,
     "Report at most `N` images; -1 for all.", kKeepsZero},
    {"", "machine-id-file", &Options::machine_id_files,
     "Report the machine ID from the first of these `FILES` that can be read.", kLastWins},
    {"", "boot-id-file", &Options::boot_id_files,
     "Report the boot ID from the first of these `FILES` that can be read.", kLastWins},
};

constexpr Setting kResources[] = {
    {"", "accept-pods", &Options::accept_pods,
     "Offer room for pods, since another program on this machine runs them."},
    {"", "persist-pods", &Options::persist_pods,
     "Keep the pods, their undelivered statuses and their ConfigMaps under --root-dir, so that a "
     "runtime gets them after a start with no network."},
    {"", "persist-pod-secrets", &Options::persist_pod_secrets,
     "Keep the pods' Secrets and service account tokens there too. It needs --persist-pods."},
    {"maxPods", "max-pods", &Options::max_pods, "The node's capacity is `N` pods."},
    {"podsPerCore", "pods-per-core", &Options::pods_per_core,
     "Lower that capacity to `N` pods for each core."},
    {"localStorageCapacityIsolation", "local-storage-capacity-isolation",
     &Options::local_storage_capacity_isolation, "Report ephemeral-storage capacity."},
    {"kubeReserved", "kube-reserved", &Options::kube_reserved,
     "What Kubernetes' own programs keep out of allocatable, as `RESOURCE=QUANTITY,...`."},
    {"systemReserved", "system-reserved", &Options::system_reserved,
     "What the system keeps out of allocatable, as `RESOURCE=QUANTITY,...`."},
    {"reservedSystemCPUs", "reserved-cpus", &Options::reserved_system_cpus,
     "The `CPUS` kept out of allocatable, such as 0-1,4, in place of the cpu in the two flags "
     "above."},
    {"evictionHard", "eviction-hard", &Options::eviction_hard,
     "Thresholds for the pressure conditions and allocatable, as `SIGNAL<AMOUNT,...`. As in the "
     "kubelet, there are default thresholds only with --config.",
     kThresholds},
    {"", "experimental-allocatable-ignore-eviction", &Options::allocatable_ignores_eviction,
     "Do not subtract those thresholds from allocatable."},
};

constexpr Setting kPorts[] = {
    {"enableServer", "enable-server", &Options::enable_server, "Serve the secure port."},
    {"address", "address", &Options::address, "The `IP` on which the secure port listens.",
     kIpAddress},
    {"port", "port", &Options::port, "The secure `PORT`; 0 for any free one."},
    {"readOnlyPort", "read-only-port", &Options::read_only_port,
     "Also serve pods and metrics to anyone, unencrypted, on this `PORT`."},
    {"healthzBindAddress", "healthz-bind-address", &Options::healthz_bind_address,
     "The `IP` on which the healthz port listens.", kIpAddress},
    {"healthzPort", "healthz-port", &Options::healthz_port,
     "The plain `PORT` for liveness checks; 0 for none.", kKeepsZero},
    {"enableDebuggingHandlers", "enable-debugging-handlers", &Options::enable_debugging_handlers,
     "Serve the routes for logs, exec, attach and port forwarding."},
    {"streamingConnectionIdleTimeout", "streaming-connection-idle-timeout",
     &Options::streaming_connection_idle_timeout,
     "Close an exec, attach or port-forward session that carries no data for this `DURATION`."},
    {"tlsMinVersion", "tls-min-version", &Options::tls_min_version,
     "The oldest TLS `VERSION` to accept, such as VersionTLS13."},
    {"tlsCipherSuites", "tls-cipher-suites", &Options::tls_cipher_suites,
     "The TLS 1.2 cipher `SUITES` to accept, by their IANA names."},
    {"tlsCurvePreferences", "tls-curve-preferences", &Options::tls_curve_preferences,
     "The key exchange `GROUPS` to accept, by their IANA numbers, such as 23,29."},
    {"authentication.x509.clientCAFile", "client-ca-file", &Options::client_ca_file,
     "Accept client certificates that the authorities in this `FILE` signed.", kPath},
    {"authentication.anonymous.enabled", "anonymous-auth", &Options::anonymous_auth,
     "Treat a request without credentials as system:anonymous."},
    {"authentication.webhook.enabled", "authentication-token-webhook",
     &Options::authentication_token_webhook, "Accept bearer tokens that pass a TokenReview."},
    {"authentication.webhook.cacheTTL", "authentication-token-webhook-cache-ttl",
     &Options::authentication_cache_ttl, "Cache a TokenReview for this `DURATION`."},
    {"authorization.mode", "authorization-mode",
     Choice{&Options::authorization_always_allow, "Webhook", "AlwaysAllow"},
     "The `MODE`: Webhook asks the API server about each request, AlwaysAllow does not."},
    {"authorization.webhook.cacheAuthorizedTTL", "authorization-webhook-cache-authorized-ttl",
     &Options::authorized_cache_ttl, "Cache an allowed SubjectAccessReview for this `DURATION`."},
    {"authorization.webhook.cacheUnauthorizedTTL", "authorization-webhook-cache-unauthorized-ttl",
     &Options::unauthorized_cache_ttl, "Cache a denied SubjectAccessReview for this `DURATION`."},
};

constexpr Setting kLocal[] = {
    {"containerRuntimeEndpoint", "container-runtime-endpoint", &Options::container_runtime_endpoint,
     "The `SOCKET` of a CRI runtime on which Ready depends, as unix:///PATH."},
    {"imageServiceEndpoint", "image-service-endpoint", &Options::image_service_endpoint,
     "The `SOCKET` of the CRI image service, if not the runtime's."},
    {"", "enable-csi-plugins", &Options::enable_csi_plugins,
     "Register the CSI drivers that appear in plugins_registry under --root-dir."},
    {"", "enable-control-api", &Options::enable_control_api,
     "Serve the socket under --root-dir that mooring status, rotate and pods use."},
    {"logging.verbosity", "v", &Options::verbosity, "The log's `LEVEL` of detail."},
};

constexpr SettingGroup kGroups[] = {
    {"Identity", kIdentity}, {"Certificates", kCertificates},
    {"The Node", kNode},     {"Resources", kResources},
    {"Ports", kPorts},       {"Sockets and the log", kLocal},
};

}  // namespace

absl::Span<const SettingGroup> SettingGroups() { return kGroups; }

const Setting* FindSetting(absl::string_view field) {
  for (const SettingGroup& group : kGroups) {
    for (const Setting& setting : group.settings) {
      if (!field.empty() && setting.field == field) return &setting;
    }
  }
  return nullptr;
}

}  // namespace mooring::kubelet
