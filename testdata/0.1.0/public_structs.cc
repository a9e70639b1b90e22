// Builds every public struct of 0.1.0 twice, by name and by position, so that it stops compiling if
// a field goes, moves or changes its type. Never edit it to make a change pass.

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "mooring/agent.h"
#include "mooring/approval.h"
#include "mooring/certificate_manager.h"
#include "mooring/facts.h"
#include "mooring/http.h"
#include "mooring/log.h"
#include "mooring/options.h"
#include "mooring/pod.h"
#include "mooring/pods_client.h"
#include "mooring/port_gate.h"
#include "mooring/status.h"

using namespace mooring;  // NOLINT(google-build-using-namespace)

namespace {

// Converts to T and to nothing else.
template <typename T>
struct Of {
  template <std::same_as<T> U>
  operator U() const {
    return U();
  }
};

template <typename T>
void Use(const T& /*value*/) {}

}  // namespace

void BuildCommonStructs() {
  Use(Address{.type = Of<std::string>(), .address = Of<std::string>()});
  Use(Address{Of<std::string>(), Of<std::string>()});

  Use(Condition{.type = Of<std::string>(),
                .status = Of<std::string>(),
                .reason = Of<std::string>(),
                .message = Of<std::string>()});
  Use(Condition{Of<std::string>(), Of<std::string>(), Of<std::string>(), Of<std::string>()});

  Use(Image{.names = Of<std::vector<std::string>>(), .size_bytes = Of<int64_t>()});
  Use(Image{Of<std::vector<std::string>>(), Of<int64_t>()});

  Use(RuntimeHandler{.name = Of<std::string>(),
                     .recursive_read_only_mounts = Of<bool>(),
                     .user_namespaces = Of<bool>()});
  Use(RuntimeHandler{Of<std::string>(), Of<bool>(), Of<bool>()});

  Use(SystemInfo{.machine_id = Of<std::string>(),
                 .system_uuid = Of<std::string>(),
                 .boot_id = Of<std::string>(),
                 .kernel_version = Of<std::string>(),
                 .os_image = Of<std::string>(),
                 .container_runtime_version = Of<std::string>(),
                 .operating_system = Of<std::string>(),
                 .architecture = Of<std::string>(),
                 .swap_bytes = Of<int64_t>()});
  Use(SystemInfo{Of<std::string>(), Of<std::string>(), Of<std::string>(), Of<std::string>(),
                 Of<std::string>(), Of<std::string>(), Of<std::string>(), Of<std::string>(),
                 Of<int64_t>()});

  Use(Facts{.capacity = Of<std::map<std::string, std::string>>(),
            .labels = Of<std::map<std::string, std::string>>(),
            .annotations = Of<std::map<std::string, std::string>>(),
            .addresses = Of<std::optional<std::vector<Address>>>(),
            .conditions = Of<std::vector<Condition>>(),
            .not_ready = Of<std::vector<std::string>>(),
            .pending = Of<bool>(),
            .volumes_in_use = Of<std::optional<std::vector<std::string>>>(),
            .images = Of<std::optional<std::vector<Image>>>(),
            .runtime_handlers = Of<std::optional<std::vector<RuntimeHandler>>>(),
            .supplemental_groups_policy = Of<std::optional<bool>>(),
            .system = Of<SystemInfo>()});
  Use(Facts{Of<std::map<std::string, std::string>>(), Of<std::map<std::string, std::string>>(),
            Of<std::map<std::string, std::string>>(), Of<std::optional<std::vector<Address>>>(),
            Of<std::vector<Condition>>(), Of<std::vector<std::string>>(), Of<bool>(),
            Of<std::optional<std::vector<std::string>>>(), Of<std::optional<std::vector<Image>>>(),
            Of<std::optional<std::vector<RuntimeHandler>>>(), Of<std::optional<bool>>(),
            Of<SystemInfo>()});

  Use(HttpRequest{.method = Of<std::string>(),
                  .target = Of<std::string>(),
                  .path = Of<std::string>(),
                  .query = Of<HttpFields>(),
                  .headers = Of<HttpFields>(),
                  .body = Of<std::string>(),
                  .user = Of<std::string>(),
                  .groups = Of<std::vector<std::string>>()});
  Use(HttpRequest{Of<std::string>(), Of<std::string>(), Of<std::string>(), Of<HttpFields>(),
                  Of<HttpFields>(), Of<std::string>(), Of<std::string>(),
                  Of<std::vector<std::string>>()});

  Use(LogRecord{.severity = Of<Severity>(),
                .time = Of<absl::Time>(),
                .file = Of<absl::string_view>(),
                .line = Of<int>(),
                .text = Of<std::string>()});
  Use(LogRecord{Of<Severity>(), Of<absl::Time>(), Of<absl::string_view>(), Of<int>(),
                Of<std::string>()});

  Use(Pod{.namespace_name = Of<std::string>(),
          .name = Of<std::string>(),
          .uid = Of<std::string>(),
          .json = Of<std::string>()});
  Use(Pod{Of<std::string>(), Of<std::string>(), Of<std::string>(), Of<std::string>()});

  Use(Wait{.reason = Of<std::string>(),
           .message = Of<std::string>(),
           .remedy = Of<std::string>(),
           .since = Of<absl::Time>()});
  Use(Wait{Of<std::string>(), Of<std::string>(), Of<std::string>(), Of<absl::Time>()});

  Use(CertificateInfo{.common_name = Of<std::string>(),
                      .dns_names = Of<std::vector<std::string>>(),
                      .ip_addresses = Of<std::vector<std::string>>(),
                      .not_before = Of<absl::Time>(),
                      .not_after = Of<absl::Time>(),
                      .next_rotation = Of<std::optional<absl::Time>>(),
                      .chain_pem = Of<std::string>(),
                      .path = Of<std::string>()});
  Use(CertificateInfo{Of<std::string>(), Of<std::vector<std::string>>(),
                      Of<std::vector<std::string>>(), Of<absl::Time>(), Of<absl::Time>(),
                      Of<std::optional<absl::Time>>(), Of<std::string>(), Of<std::string>()});

  Use(AgentStatus{.node_name = Of<std::string>(),
                  .api_endpoint = Of<std::string>(),
                  .port = Of<int>(),
                  .ready = Of<bool>(),
                  .conditions = Of<std::vector<Condition>>(),
                  .last_heartbeat = Of<std::optional<absl::Time>>(),
                  .last_report = Of<std::optional<absl::Time>>(),
                  .client_certificate = Of<std::optional<CertificateInfo>>(),
                  .serving_certificate = Of<std::optional<CertificateInfo>>(),
                  .waits = Of<std::vector<Wait>>()});
  Use(AgentStatus{Of<std::string>(), Of<std::string>(), Of<int>(), Of<bool>(),
                  Of<std::vector<Condition>>(), Of<std::optional<absl::Time>>(),
                  Of<std::optional<absl::Time>>(), Of<std::optional<CertificateInfo>>(),
                  Of<std::optional<CertificateInfo>>(), Of<std::vector<Wait>>()});

  Use(CertificateManager::Options{
      .kubeconfig = Of<std::string>(),
      .directory = Of<std::string>(),
      .name = Of<std::string>(),
      .signer_name = Of<std::string>(),
      .usages = Of<std::vector<std::string>>(),
      .common_name = Of<std::string>(),
      .organizations = Of<std::vector<std::string>>(),
      .dns_names = Of<std::vector<std::string>>(),
      .ip_addresses = Of<std::vector<std::string>>(),
      .lifetime = Of<absl::Duration>(),
      .log = Of<LogSink>(),
      .on_certificate = Of<std::function<void(const CertificateInfo&)>>()});
  Use(CertificateManager::Options{
      Of<std::string>(), Of<std::string>(), Of<std::string>(), Of<std::string>(),
      Of<std::vector<std::string>>(), Of<std::string>(), Of<std::vector<std::string>>(),
      Of<std::vector<std::string>>(), Of<std::vector<std::string>>(), Of<absl::Duration>(),
      Of<LogSink>(), Of<std::function<void(const CertificateInfo&)>>()});

  Use(PortGate::Options{.kubeconfig = Of<std::string>(),
                        .node_name = Of<std::string>(),
                        .since = Of<absl::Time>(),
                        .extra_ports = Of<std::vector<int>>(),
                        .log = Of<LogSink>()});
  Use(PortGate::Options{Of<std::string>(), Of<std::string>(), Of<absl::Time>(),
                        Of<std::vector<int>>(), Of<LogSink>()});
}

void BuildKubeletOptions() {
  Use(kubelet::Options{.node_name = Of<std::string>(),
                       .kubeconfig = Of<std::string>(),
                       .bootstrap_kubeconfig = Of<std::string>(),
                       .api_servers = Of<std::vector<std::string>>(),
                       .root_dir = Of<std::string>(),
                       .cert_dir = Of<std::string>(),
                       .rotate_certificates = Of<bool>(),
                       .server_tls_bootstrap = Of<bool>(),
                       .wait_for_cloud_provider = Of<bool>(),
                       .ready_requires_serving_cert = Of<bool>(),
                       .tls_cert_file = Of<std::string>(),
                       .tls_private_key_file = Of<std::string>(),
                       .register_node = Of<bool>(),
                       .stop_on_node_deleted = Of<bool>(),
                       .external_cloud_provider = Of<bool>(),
                       .enable_controller_attach_detach = Of<bool>(),
                       .provider_id = Of<std::string>(),
                       .node_ips = Of<std::vector<std::string>>(),
                       .node_labels = Of<std::map<std::string, std::string>>(),
                       .register_with_taints = Of<std::vector<kubelet::Taint>>(),
                       .node_status_update_frequency = Of<absl::Duration>(),
                       .node_status_report_frequency = Of<absl::Duration>(),
                       .node_lease_duration = Of<absl::Duration>(),
                       .node_status_max_images = Of<int>(),
                       .inspect_host = Of<bool>(),
                       .accept_pods = Of<bool>(),
                       .max_pods = Of<int>(),
                       .pods_per_core = Of<int>(),
                       .local_storage_capacity_isolation = Of<bool>(),
                       .kube_reserved = Of<std::map<std::string, std::string>>(),
                       .system_reserved = Of<std::map<std::string, std::string>>(),
                       .reserved_system_cpus = Of<std::string>(),
                       .eviction_hard = Of<std::map<std::string, std::string>>(),
                       .enable_server = Of<bool>(),
                       .enable_debugging_handlers = Of<bool>(),
                       .address = Of<std::string>(),
                       .port = Of<int>(),
                       .read_only_port = Of<int>(),
                       .healthz_bind_address = Of<std::string>(),
                       .healthz_port = Of<int>(),
                       .tls_min_version = Of<std::string>(),
                       .tls_cipher_suites = Of<std::vector<std::string>>(),
                       .client_ca_file = Of<std::string>(),
                       .anonymous_auth = Of<bool>(),
                       .authentication_token_webhook = Of<bool>(),
                       .authorization_always_allow = Of<bool>(),
                       .authentication_cache_ttl = Of<absl::Duration>(),
                       .authorized_cache_ttl = Of<absl::Duration>(),
                       .unauthorized_cache_ttl = Of<absl::Duration>(),
                       .container_runtime_endpoint = Of<std::string>(),
                       .image_service_endpoint = Of<std::string>(),
                       .enable_csi_plugins = Of<bool>(),
                       .enable_control_api = Of<bool>(),
                       .verbosity = Of<int>(),
                       .notes = Of<std::vector<std::string>>(),
                       .warnings = Of<std::vector<std::string>>()});
  Use(kubelet::Options{Of<std::string>(),
                       Of<std::string>(),
                       Of<std::string>(),
                       Of<std::vector<std::string>>(),
                       Of<std::string>(),
                       Of<std::string>(),
                       Of<bool>(),
                       Of<bool>(),
                       Of<bool>(),
                       Of<bool>(),
                       Of<std::string>(),
                       Of<std::string>(),
                       Of<bool>(),
                       Of<bool>(),
                       Of<bool>(),
                       Of<bool>(),
                       Of<std::string>(),
                       Of<std::vector<std::string>>(),
                       Of<std::map<std::string, std::string>>(),
                       Of<std::vector<kubelet::Taint>>(),
                       Of<absl::Duration>(),
                       Of<absl::Duration>(),
                       Of<absl::Duration>(),
                       Of<int>(),
                       Of<bool>(),
                       Of<bool>(),
                       Of<int>(),
                       Of<int>(),
                       Of<bool>(),
                       Of<std::map<std::string, std::string>>(),
                       Of<std::map<std::string, std::string>>(),
                       Of<std::string>(),
                       Of<std::map<std::string, std::string>>(),
                       Of<bool>(),
                       Of<bool>(),
                       Of<std::string>(),
                       Of<int>(),
                       Of<int>(),
                       Of<std::string>(),
                       Of<int>(),
                       Of<std::string>(),
                       Of<std::vector<std::string>>(),
                       Of<std::string>(),
                       Of<bool>(),
                       Of<bool>(),
                       Of<bool>(),
                       Of<absl::Duration>(),
                       Of<absl::Duration>(),
                       Of<absl::Duration>(),
                       Of<std::string>(),
                       Of<std::string>(),
                       Of<bool>(),
                       Of<bool>(),
                       Of<int>(),
                       Of<std::vector<std::string>>(),
                       Of<std::vector<std::string>>()});
}

void BuildKubeletStructs() {
  Use(kubelet::Taint{
      .key = Of<std::string>(), .value = Of<std::string>(), .effect = Of<std::string>()});
  Use(kubelet::Taint{Of<std::string>(), Of<std::string>(), Of<std::string>()});

  Use(kubelet::Node{.name = Of<std::string>(),
                    .uid = Of<std::string>(),
                    .labels = Of<std::map<std::string, std::string>>(),
                    .annotations = Of<std::map<std::string, std::string>>(),
                    .provider_id = Of<std::string>(),
                    .pod_cidrs = Of<std::vector<std::string>>(),
                    .unschedulable = Of<bool>(),
                    .taints = Of<std::vector<kubelet::Taint>>(),
                    .addresses = Of<std::vector<Address>>(),
                    .conditions = Of<std::vector<Condition>>()});
  Use(kubelet::Node{Of<std::string>(), Of<std::string>(), Of<std::map<std::string, std::string>>(),
                    Of<std::map<std::string, std::string>>(), Of<std::string>(),
                    Of<std::vector<std::string>>(), Of<bool>(), Of<std::vector<kubelet::Taint>>(),
                    Of<std::vector<Address>>(), Of<std::vector<Condition>>()});

  Use(kubelet::Hooks{
      .log = Of<LogSink>(),
      .on_node = Of<std::function<void(const kubelet::Node*)>>(),
      .on_certificate = Of<std::function<void(CertificateKind, const CertificateInfo&)>>(),
      .on_pod = Of<std::function<void(const Pod&, bool deleted)>>(),
      .list_pods = Of<std::function<absl::StatusOr<std::vector<std::string>>()>>(),
      .on_stopped = Of<std::function<void()>>(),
      .container_logs = Of<HttpHandler>(),
      .exec = Of<HttpHandler>(),
      .attach = Of<HttpHandler>(),
      .port_forward = Of<HttpHandler>(),
      .routes = Of<std::map<std::string, HttpHandler>>()});
  Use(kubelet::Hooks{Of<LogSink>(), Of<std::function<void(const kubelet::Node*)>>(),
                     Of<std::function<void(CertificateKind, const CertificateInfo&)>>(),
                     Of<std::function<void(const Pod&, bool deleted)>>(),
                     Of<std::function<absl::StatusOr<std::vector<std::string>>()>>(),
                     Of<std::function<void()>>(), Of<HttpHandler>(), Of<HttpHandler>(),
                     Of<HttpHandler>(), Of<HttpHandler>(),
                     Of<std::map<std::string, HttpHandler>>()});

  Use(kubelet::ApiRequest{.method = Of<std::string>(),
                          .target = Of<std::string>(),
                          .body = Of<std::string>(),
                          .content_type = Of<std::string>(),
                          .timeout = Of<absl::Duration>()});
  Use(kubelet::ApiRequest{Of<std::string>(), Of<std::string>(), Of<std::string>(),
                          Of<std::string>(), Of<absl::Duration>()});

  Use(kubelet::PodsClientOptions{.kubeconfig = Of<std::string>(),
                                 .address = Of<std::string>(),
                                 .port = Of<int>(),
                                 .ca_file = Of<std::string>(),
                                 .tls_server_name = Of<std::string>(),
                                 .insecure_skip_tls_verify = Of<bool>(),
                                 .allow_read_only = Of<bool>(),
                                 .read_only_port = Of<int>(),
                                 .timeout = Of<absl::Duration>()});
  Use(kubelet::PodsClientOptions{Of<std::string>(), Of<std::string>(), Of<int>(), Of<std::string>(),
                                 Of<std::string>(), Of<bool>(), Of<bool>(), Of<int>(),
                                 Of<absl::Duration>()});

  Use(kubelet::NodePods{.pods = Of<std::vector<Pod>>(),
                        .json = Of<std::string>(),
                        .secure_port_error = Of<absl::Status>()});
  Use(kubelet::NodePods{Of<std::vector<Pod>>(), Of<std::string>(), Of<absl::Status>()});
}

void BuildApproverStructs() {
  Use(approver::Request{.signer_name = Of<std::string>(),
                        .username = Of<std::string>(),
                        .groups = Of<std::vector<std::string>>(),
                        .usages = Of<std::vector<std::string>>(),
                        .pem = Of<std::string>(),
                        .expiration_seconds = Of<std::optional<int32_t>>()});
  Use(approver::Request{Of<std::string>(), Of<std::string>(), Of<std::vector<std::string>>(),
                        Of<std::vector<std::string>>(), Of<std::string>(),
                        Of<std::optional<int32_t>>()});

  Use(approver::Node{.name = Of<std::string>(),
                     .addresses = Of<std::vector<std::string>>(),
                     .awaits_cloud_provider = Of<bool>()});
  Use(approver::Node{Of<std::string>(), Of<std::vector<std::string>>(), Of<bool>()});

  Use(approver::Cluster{.nodes = Of<approver::Roster>(),
                        .inventory = Of<approver::Roster>(),
                        .service_ips = Of<std::vector<std::string>>(),
                        .api_server_host = Of<std::string>()});
  Use(approver::Cluster{Of<approver::Roster>(), Of<approver::Roster>(),
                        Of<std::vector<std::string>>(), Of<std::string>()});

  Use(approver::PolicyOptions{.use_inventory = Of<bool>(),
                              .provider_ip_prefixes = Of<std::vector<std::string>>(),
                              .trust_node_status = Of<bool>(),
                              .provider_regex = Of<std::string>(),
                              .reserved_sans = Of<std::vector<std::string>>(),
                              .api_server_nodes = Of<std::vector<std::string>>(),
                              .max_expiration_seconds = Of<int32_t>()});
  Use(approver::PolicyOptions{Of<bool>(), Of<std::vector<std::string>>(), Of<bool>(),
                              Of<std::string>(), Of<std::vector<std::string>>(),
                              Of<std::vector<std::string>>(), Of<int32_t>()});

  Use(approver::RuleResult{
      .rule = Of<std::string>(), .outcome = Of<approver::Outcome>(), .message = Of<std::string>()});
  Use(approver::RuleResult{Of<std::string>(), Of<approver::Outcome>(), Of<std::string>()});

  Use(approver::Verdict{.decision = Of<approver::Decision>(),
                        .rule = Of<std::string>(),
                        .message = Of<std::string>(),
                        .results = Of<std::vector<approver::RuleResult>>()});
  Use(approver::Verdict{Of<approver::Decision>(), Of<std::string>(), Of<std::string>(),
                        Of<std::vector<approver::RuleResult>>()});
}
