#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kubelet/pods/node_facts.h"
#include "mooring/pod.h"
#include "mooring/pod_services.h"

// The kubelet's rules for a container's environment and a volume's files, as pure functions. They
// are safe on any JSON, and no error quotes a value from a ConfigMap or Secret.
namespace mooring::kubelet::inputs {

// References can multiply a small pod into any amount of text, so larger results are refused.
inline constexpr size_t kMaxContainerBytes = size_t{16} << 20;
inline constexpr size_t kMaxVolumeBytes = size_t{64} << 20;

// The content of a ConfigMap or Secret. No value is in base64.
struct Data {
  std::map<std::string, std::string> data;
  std::map<std::string, std::string> binary_data;  // Volumes see these, and variables do not.
  bool operator==(const Data&) const = default;
};

struct Service {
  struct Port {
    std::string name;
    std::string protocol = "TCP";
    int port = 0;
    bool operator==(const Port&) const = default;
  };
  std::string name;
  std::string cluster_ip;  // Without one, or with "None", the Service gives no variables.
  std::vector<Port> ports;
  bool operator==(const Service&) const = default;
};
using Services = std::vector<Service>;

// A service account token that is bound to the pod.
struct TokenSpec {
  std::string service_account;
  std::string audience;  // If it is empty, the API server's own applies.
  int64_t expiration_seconds = 0;
};

// What the rules read besides the pod. Unavailable means that something is not known yet. The rules
// go on after an error, so that one pass names everything that has to be fetched. Pointers must
// stay valid until the rule returns.
class Sources {
 public:
  virtual ~Sources() = default;

  // These two return null if there is no such object.
  virtual absl::StatusOr<const Data*> GetConfigMap(const std::string& namespace_name,
                                                   const std::string& name) = 0;
  virtual absl::StatusOr<const Data*> GetSecret(const std::string& namespace_name,
                                                const std::string& name) = 0;
  // Returns the namespace's Service with this name, if any, or all of them if `name` is empty.
  virtual absl::StatusOr<Services> ListServices(const std::string& namespace_name,
                                                const std::string& name) = 0;
  virtual absl::StatusOr<std::string> GetToken(const Pod& pod, const TokenSpec& spec) = 0;
  virtual absl::StatusOr<NodeFacts> GetNode() = 0;
};

// These two are described at PodServices, except that they pass on an error from `sources` instead
// of waiting. Of several errors, they return the one that waiting is least likely to end.
absl::StatusOr<ResolvedContainer> ResolveContainer(const Pod& pod, const std::string& container,
                                                   const std::vector<std::string>& pod_ips,
                                                   Sources& sources);
absl::StatusOr<VolumeFiles> ReadVolume(const Pod& pod, const std::string& volume, Sources& sources);

// Asks `sources` for everything that any container or volume of the pod refers to.
void LookUpAll(const Pod& pod, Sources& sources);

}  // namespace mooring::kubelet::inputs
