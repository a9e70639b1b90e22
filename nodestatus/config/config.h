#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/net/ip.h"
#include "nodestatus/config/resources.h"

namespace mooring::nodestatus {

// The kubelet reports this many of an image's names.
inline constexpr size_t kMaxImageNames = 5;

struct Taint {
  std::string key;
  std::string value;
  std::string effect;
};

// The settings that shape the Node, its Lease and its CSINode, checked and parsed. Each field has
// the meaning of the field of kubelet::Options with the same name.
struct Config {
  std::string node_name;
  std::string root_dir;

  // Registration.
  bool register_node = true;
  bool register_schedulable = true;
  bool stop_on_node_deleted = false;
  bool external_cloud_provider = false;
  bool enable_controller_attach_detach = true;
  bool keep_terminated_pod_volumes = false;
  std::string provider_id;
  std::vector<base::IpAddress> node_ips;
  std::map<std::string, std::string> node_labels;
  std::vector<Taint> register_with_taints;

  // Reporting.
  std::string kubelet_version;  // For status.nodeInfo.kubeletVersion.
  absl::Duration node_status_update_frequency = absl::Seconds(10);
  absl::Duration node_status_report_frequency = absl::Minutes(5);
  absl::Duration node_lease_duration = absl::Seconds(40);
  int node_status_max_images = 50;

  // Resources.
  bool inspect_host = true;
  std::vector<std::string> machine_id_files = {"/etc/machine-id", "/var/lib/dbus/machine-id"};
  std::vector<std::string> boot_id_files = {"/proc/sys/kernel/random/boot_id"};
  bool accept_pods = false;
  int max_pods = 110;
  int pods_per_core = 0;
  bool local_storage_capacity_isolation = true;
  Reservations reservations;
};

}  // namespace mooring::nodestatus
