#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "kube/client/client.h"
#include "kube/informer/informer.h"
#include "mooring/approval.h"
#include "proto/node.pb.h"
#include "proto/service.pb.h"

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
    // Anything may have changed, including the result of current().
    std::function<void()> changed;
    // A list, a watch or the inventory file has failed. The view keeps trying.
    std::function<void(const absl::Status&)> failed;
  };

  ClusterView(base::Env& env, kube::Client& client, Options options, Callbacks callbacks);
  ClusterView(const ClusterView&) = delete;
  ClusterView& operator=(const ClusterView&) = delete;

  const Cluster& cluster() const { return cluster_; }
  // Whether everything has been read at least once, and no list or watch is failing.
  bool healthy() const;
  // Whether it is healthy and no list is in progress. Otherwise a verdict could be wrong.
  bool current() const { return healthy() && nodes_.synced(); }
  // Whether the inventory file is bad now, so that its last good content is in use.
  bool inventory_stale() const { return inventory_stale_; }

 private:
  void OnNodeChanged(const std::string& name, bool changed);
  void OnNodesListed();
  void OnService(const api::Service& service);
  void OnHealth(absl::string_view what, const absl::Status& status);
  void OnInventory(const absl::StatusOr<std::string>& text);

  base::Env& env_;
  const std::string inventory_file_;
  const Callbacks callbacks_;
  Cluster cluster_;
  bool nodes_listed_ = false;
  bool inventory_read_;
  bool inventory_stale_ = false;
  kube::Informer<api::Node> nodes_;
  kube::Informer<api::Service> service_;
  base::Handle inventory_;
  base::Handle parsing_;
};

}  // namespace mooring::approver
