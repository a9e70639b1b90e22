#include "kubelet/config/node_config.h"

#include "base/util/try.h"
#include "certmgr/machine/machine_key.h"
#include "kubelet/config/kubelet_version.h"
#include "nodestatus/config/checks.h"

namespace mooring::kubelet {
namespace {

absl::StatusOr<nodestatus::Config> ParseStatusConfig(const Options& options) {
  nodestatus::Config config{
      .node_name = options.node_name,
      .root_dir = options.root_dir,
      .register_node = options.register_node,
      .register_schedulable = options.register_schedulable,
      .stop_on_node_deleted = options.stop_on_node_deleted,
      .external_cloud_provider = options.external_cloud_provider,
      .enable_controller_attach_detach = options.enable_controller_attach_detach,
      .keep_terminated_pod_volumes = options.keep_terminated_pod_volumes,
      .provider_id = options.provider_id,
      .node_labels = options.node_labels,
      .kubelet_version = ReportedVersion(options),
      .node_status_update_frequency = options.node_status_update_frequency,
      .node_status_report_frequency = options.node_status_report_frequency,
      .node_lease_duration = options.node_lease_duration,
      .node_status_max_images = options.node_status_max_images,
      .inspect_host = options.inspect_host,
      .machine_id_files = options.machine_id_files,
      .boot_id_files = options.boot_id_files,
      .accept_pods = options.accept_pods,
      .max_pods = options.max_pods,
      .pods_per_core = options.pods_per_core,
      .local_storage_capacity_isolation = options.local_storage_capacity_isolation,
  };
  for (const Taint& taint : options.register_with_taints) {
    config.register_with_taints.push_back({taint.key, taint.value, taint.effect});
  }
  MOORING_TRY(nodestatus::CheckConfig(config));
  MOORING_ASSIGN(config.node_ips, nodestatus::ParseNodeIps(options.node_ips));
  MOORING_ASSIGN(config.reservations,
                 nodestatus::Reservations::Parse(
                     {.kube_reserved = options.kube_reserved,
                      .system_reserved = options.system_reserved,
                      .reserved_system_cpus = options.reserved_system_cpus,
                      .eviction_hard = options.eviction_hard,
                      .allocatable_ignores_eviction = options.allocatable_ignores_eviction}));
  return config;
}

}  // namespace

absl::StatusOr<NodeConfig> ParseNodeConfig(const Options& options) {
  NodeConfig config{
      .client = {.node_name = options.node_name,
                 .cert_dir = options.cert_dir,
                 .kubeconfig = options.kubeconfig,
                 .bootstrap_kubeconfig = options.bootstrap_kubeconfig,
                 .api_servers = options.api_servers,
                 .rotate_certificates = options.rotate_certificates,
                 .machine_directory = certmgr::MachineFiles::DirectoryUnder(options.root_dir)},
      .ready_requires_serving_cert = options.ready_requires_serving_cert};
  MOORING_ASSIGN(config.status, ParseStatusConfig(options));
  if (options.enable_server || options.server_tls_bootstrap) {
    config.serving = {.node_name = options.node_name,
                      .cert_dir = options.cert_dir,
                      .kubeconfig = options.kubeconfig,
                      .server_tls_bootstrap = options.server_tls_bootstrap,
                      .wait_for_cloud_provider = options.wait_for_cloud_provider,
                      .tls_cert_file = options.tls_cert_file,
                      .tls_private_key_file = options.tls_private_key_file};
  }
  return config;
}

}  // namespace mooring::kubelet
