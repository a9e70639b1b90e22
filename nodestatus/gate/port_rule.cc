#include "nodestatus/gate/port_rule.h"

#include "absl/status/status.h"
#include "kube/api/api.h"
#include "kube/informer/node_informer.h"

namespace mooring::nodestatus {

absl::StatusOr<int> PortRule::Update(const api::Node* node, absl::Time now) {
  if (node == nullptr) return absl::UnavailableError("the Node has not been seen");
  const int port = node->status().daemon_endpoints().kubelet_endpoint().port();
  if (!first_port_) first_port_ = port;
  if (port == 0) return absl::UnavailableError("the Node names no port");
  if (node->metadata().uid() == trusted_uid_) return port;

  const api::NodeCondition* ready = kube::FindCondition(*node, "Ready");
  const absl::Time heartbeat =
      ready == nullptr ? absl::InfinitePast() : kube::FromTime(ready->last_heartbeat_time());
  if (heartbeat + absl::Seconds(1) <= since_) {
    return absl::UnavailableError("the Node's status has not been reported since the start");
  }
  if (heartbeat < since_ && port == first_port_ && now < ambiguous_until()) {
    return absl::UnavailableError("the Node's last report may be from just before the start");
  }
  trusted_uid_ = node->metadata().uid();
  return port;
}

}  // namespace mooring::nodestatus
