#include "certmgr/approver/cluster_view.h"

#include <utility>

#include "base/env/file_follower.h"
#include "base/util/try.h"
#include "kube/informer/node_informer.h"

namespace mooring::approver {
namespace {

constexpr kube::Resource kServices{"v1", "Service", "/api/v1/namespaces/default/services"};

Node ToNode(const api::Node& object) {
  Node node{.name = object.metadata().name()};
  for (const api::NodeAddress& address : object.status().addresses()) {
    node.addresses.push_back(address.address());
  }
  node.awaits_cloud_provider = kube::HasTaint(object, kube::kCloudProviderTaint);
  return node;
}

}  // namespace

ClusterView::ClusterView(base::Env& env, kube::Client& client, Options options, Callbacks callbacks)
    : env_(env),
      inventory_file_(std::move(options.inventory_file)),
      callbacks_(std::move(callbacks)),
      cluster_{.api_server_host = std::move(options.api_server_host)},
      inventory_read_(inventory_file_.empty()),
      nodes_(env, client, {.resource = kube::kNodes},
             {.changed =
                  [this](const std::string& name, const api::Node& node) {
                    OnNodeChanged(name, cluster_.nodes.Put(ToNode(node)));
                  },
              .deleted =
                  [this](const std::string& name, const api::Node*) {
                    OnNodeChanged(name, cluster_.nodes.Remove(name));
                  },
              .listed = [this] { OnNodesListed(); },
              .health = [this](const absl::Status& status) { OnHealth("Nodes", status); }}),
      // If the Service is deleted its IPs stay reserved, since the API server recreates it with
      // them.
      service_(
          env, client, {.resource = kServices, .field_selector = "metadata.name=kubernetes"},
          {.changed = [this](const std::string&, const api::Service& it) { OnService(it); },
           .health = [this](const absl::Status& status) { OnHealth("the Service", status); }}) {
  if (inventory_file_.empty()) return;
  inventory_ = base::FollowFiles(env, {inventory_file_},
                                 [this](const auto& texts) { OnInventory(texts.front()); });
}

bool ClusterView::healthy() const {
  return nodes_listed_ && nodes_.health().ok() && service_.health().ok() &&
         !cluster_.service_ips.empty() && inventory_read_;
}

void ClusterView::OnNodeChanged(const std::string& name, bool changed) {
  if (changed && nodes_.synced()) callbacks_.node_changed(name);
}

void ClusterView::OnNodesListed() {
  nodes_listed_ = true;
  callbacks_.changed();
}

void ClusterView::OnService(const api::Service& service) {
  const auto& ips = service.spec().cluster_ips();
  cluster_.service_ips = {ips.begin(), ips.end()};
  callbacks_.changed();
}

void ClusterView::OnHealth(absl::string_view what, const absl::Status& status) {
  if (status.ok()) return callbacks_.changed();
  callbacks_.failed(base::Within(absl::StrCat("cannot watch ", what), status));
}

void ClusterView::OnInventory(const absl::StatusOr<std::string>& text) {
  const auto parse = [text, file = inventory_file_]() -> absl::StatusOr<Roster> {
    if (!text.ok()) return text.status();
    return ParseInventory(*text, file);
  };
  parsing_ = base::Compute(env_.loop, parse, [this](absl::StatusOr<Roster> inventory) {
    inventory_stale_ = !inventory.ok();
    if (!inventory.ok()) return callbacks_.failed(inventory.status());
    cluster_.inventory = *std::move(inventory);
    inventory_read_ = true;
    env_.log.Info("Read the inventory",
                  {{"file", inventory_file_}, {"nodes", cluster_.inventory.size()}});
    callbacks_.changed();
  });
}

}  // namespace mooring::approver
