#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "kube/client/client.h"
#include "mooring/approval.h"

namespace mooring::approver {

// Keeps a Cluster up to date from the Nodes, the kubernetes Service and the inventory file.
class ClusterView {
 public:
  struct Options {
    std::string api_server_host;
    std::string inventory_file;  // May be empty.
  };

  // None may be null, and none may destroy the view.
  struct Callbacks {
    // Something that the policy reads of this Node has changed.
    std::function<void(const std::string& name)> node_changed;
    // Anything may have changed, current() included.
    std::function<void()> changed;
    std::function<void(const absl::Status&)> failed;
  };

  ClusterView(base::Env& env, kube::Client& client, Options options, Callbacks callbacks);
  ClusterView(const ClusterView&) = delete;
  ClusterView& operator=(const ClusterView&) = delete;

  const Cluster& cluster() const { return cluster_; }
  // False while anything is unread, half listed or cut off. A verdict could then be wrong.
  bool current() const;
  // Whether the inventory file is bad now, so that its last good content is in use.
  bool inventory_stale() const { return inventory_stale_; }

 private:
  base::Handle FollowNodes(kube::Client& client);
  base::Handle FollowService(kube::Client& client);
  void OnNode(absl::string_view object, bool deleted);
  void OnNodesListed();
  void OnService(absl::string_view object);
  void OnHealth(absl::string_view what, const absl::Status& status, bool& healthy);
  void OnInventory(const absl::StatusOr<std::string>& text);

  base::Env& env_;
  const std::string inventory_file_;
  const Callbacks callbacks_;
  Cluster cluster_;
  bool nodes_listed_ = false;
  bool nodes_healthy_ = true;
  bool service_healthy_ = true;
  bool inventory_read_;
  bool inventory_stale_ = false;
  std::set<std::string> unlisted_;  // Known Nodes that the list in progress has not brought yet.
  base::Handle nodes_;
  base::Handle service_;
  base::Handle inventory_;
  base::Handle parsing_;
};

}  // namespace mooring::approver
