#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "kube/client/client.h"
#include "kube/informer/informer.h"
#include "proto/node.pb.h"

namespace mooring::kube {

inline constexpr absl::string_view kCloudProviderTaint =
    "node.cloudprovider.kubernetes.io/uninitialized";

bool HasTaint(const api::Node& node, absl::string_view key);
// Returns null if the Node has no condition of that type.
const api::NodeCondition* FindCondition(const api::Node& node, absl::string_view type);

// A local copy of one Node, kept current by a watch. It shows a wait while the watch does not work.
// After etcd is restored, the copy may go back to an earlier resource version.
class NodeInformer {
 public:
  NodeInformer(base::Env& env, Client& client, std::string name);
  NodeInformer(const NodeInformer&) = delete;
  NodeInformer& operator=(const NodeInformer&) = delete;

  const std::string& name() const { return name_; }
  // Whether the Node has been read, or found missing, at least once.
  bool synced() const { return synced_; }
  // Null before it is synced, and while there is no such Node.
  const api::Node* node() const { return node_.get(); }
  // The same copy, for an owner that keeps it. A change replaces it and does not alter it.
  const std::shared_ptr<const api::Node>& shared_node() const { return node_; }

  // Called when it first syncs and after every change. A new list may cause a call with no change.
  base::Handle Subscribe(std::function<void()> changed) {
    return changed_.Subscribe(std::move(changed));
  }

  // A writer calls these around a write, so that the Node crosses the link once and not twice.
  // `reply` is null if the write failed. Resume returns whether the reply has become the copy.
  void Pause() { informer_.Pause(); }
  bool Resume(const api::Node* reply) { return informer_.Resume(name_, reply); }

 private:
  void Replace(std::shared_ptr<const api::Node> node);
  void ReportHealth(const absl::Status& status);

  base::Env& env_;
  std::string name_;
  bool synced_ = false;
  std::shared_ptr<const api::Node> node_;
  base::Signal<> changed_;
  Informer<api::Node> informer_;
};

}  // namespace mooring::kube
