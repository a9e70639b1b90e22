#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace mooring {

// An entry of the Node's status.addresses.
struct Address {
  std::string type;     // InternalIP, ExternalIP, Hostname, InternalDNS or ExternalDNS.
  std::string address;  // An IP address or a host name, as the type requires.
  bool operator==(const Address&) const = default;
};

// An entry of the Node's status.conditions. Mooring fills in its heartbeat and transition times.
struct Condition {
  std::string type;     // Identifies the condition, such as "KernelDeadlock".
  std::string status;   // "True", "False" or "Unknown".
  std::string reason;   // One CamelCase word for programs to match.
  std::string message;  // A sentence for people to read.
  bool operator==(const Condition&) const = default;
};

// A container image that the node holds.
struct Image {
  std::vector<std::string> names;  // Its digests and tags. The first five are reported.
  int64_t size_bytes = 0;          // The largest images are reported, up to nodeStatusMaxImages.
  bool operator==(const Image&) const = default;
};

// A handler of the container runtime, which a RuntimeClass can name.
struct RuntimeHandler {
  std::string name;                         // Empty for the default handler.
  bool recursive_read_only_mounts = false;  // Whether it can make mounts recursively read-only.
  bool user_namespaces = false;             // Whether it can run pods in user namespaces.
  bool operator==(const RuntimeHandler&) const = default;
};

// The Node's status.nodeInfo. A field that is empty or zero is left to the other sources.
struct SystemInfo {
  std::string machine_id;                 // Identifies the installation, as /etc/machine-id does.
  std::string system_uuid;                // Identifies the hardware or the virtual machine.
  std::string boot_id;                    // Changes at each boot.
  std::string kernel_version;             // As `uname -r` prints it.
  std::string os_image;                   // Such as "Debian GNU/Linux 12 (bookworm)".
  std::string container_runtime_version;  // Such as "containerd://1.7.0".
  std::string operating_system;  // Go's name, such as "linux". Also the kubernetes.io/os label.
  std::string architecture;      // Go's name, such as "arm64". Also the kubernetes.io/arch label.
  int64_t swap_bytes = 0;        // The total size of the swap space.
  bool operator==(const SystemInfo&) const = default;
};

// What one source knows about the node. The Node is the merge of all sources: maps merge by key,
// conditions merge by type, and a list is taken whole from one source. Where sources disagree, the
// embedder overrides a sidecar, and a sidecar overrides what Mooring found by itself. A field that
// is unset is left to the other sources.
struct Facts {
  // Resource name to quantity, such as {"memory", "8Gi"} or {"example.com/gpu", "2"}.
  // Allocatable is this minus the configured reservations.
  std::map<std::string, std::string> capacity;
  // Labels for the Node. Under kubernetes.io and k8s.io, only those that NodeRestriction allows.
  std::map<std::string, std::string> labels;
  // Annotations for the Node.
  std::map<std::string, std::string> annotations;
  // Replaces the addresses that Mooring discovers. An external cloud provider's take precedence.
  std::optional<std::vector<Address>> addresses;
  // Conditions of any type except Ready, which follows from `not_ready`.
  std::vector<Condition> conditions;
  // Why the node cannot work. Ready is False while any source has an entry here.
  std::vector<std::string> not_ready;
  // Set while the source has no answer yet. For 30 s the Node keeps the values that it has, so that
  // a restart does not make Ready flap. After that the node is not Ready.
  bool pending = false;
  // The attachable volumes that are mounted, which the controller must not detach.
  std::optional<std::vector<std::string>> volumes_in_use;
  // The container images that the node holds.
  std::optional<std::vector<Image>> images;
  // The handlers that the container runtime offers.
  std::optional<std::vector<RuntimeHandler>> runtime_handlers;
  // Whether the runtime supports a pod's supplementalGroupsPolicy.
  std::optional<bool> supplemental_groups_policy;
  // Describes the machine and its software.
  SystemInfo system;
  // The features that the scheduler may rely on, such as "GuaranteedQoSPodCPUResize", for
  // status.declaredFeatures. If no source sets it, that field is cleared. API servers before 1.35,
  // and those without the NodeDeclaredFeatures gate, ignore it.
  std::optional<std::vector<std::string>> declared_features;
  bool operator==(const Facts&) const = default;
};

}  // namespace mooring
