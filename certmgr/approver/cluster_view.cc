#include "certmgr/approver/cluster_view.h"

#include <algorithm>
#include <utility>

#include "base/env/file_follower.h"
#include "base/util/try.h"
#include "kube/informer/node_informer.h"
#include "kube/informer/reflector.h"
#include "proto/node.pb.h"
#include "proto/service.pb.h"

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
      nodes_(FollowNodes(client)),
      service_(FollowService(client)) {
  if (inventory_file_.empty()) return;
  inventory_ = base::FollowFiles(env, {inventory_file_},
                                 [this](const auto& texts) { OnInventory(texts.front()); });
}

bool ClusterView::current() const {
  return nodes_listed_ && nodes_healthy_ && service_healthy_ && !cluster_.service_ips.empty() &&
         inventory_read_;
}

base::Handle ClusterView::FollowNodes(kube::Client& client) {
  const auto listing = [this] {
    nodes_listed_ = false;
    const std::vector<std::string> names = cluster_.nodes.Names();
    unlisted_ = {names.begin(), names.end()};
  };
  return kube::Reflect(
      env_, client, {.resource = kube::kNodes},
      {.listing = listing,
       .listed = [this] { OnNodesListed(); },
       .changed = [this](absl::string_view object) { OnNode(object, /*deleted=*/false); },
       .deleted = [this](absl::string_view object) { OnNode(object, /*deleted=*/true); },
       .health = [this](const absl::Status& s) { OnHealth("Nodes", s, nodes_healthy_); }});
}

// If the Service is deleted its IPs stay reserved: the API server makes it again with the same.
base::Handle ClusterView::FollowService(kube::Client& client) {
  return kube::Reflect(
      env_, client, {.resource = kServices, .field_selector = "metadata.name=kubernetes"},
      {.changed = [this](absl::string_view object) { OnService(object); },
       .health = [this](const absl::Status& s) { OnHealth("the Service", s, service_healthy_); }});
}

void ClusterView::OnNode(absl::string_view object, bool deleted) {
  api::Node node;
  if (!node.ParseFromArray(object.data(), static_cast<int>(object.size()))) {
    return env_.log.Error("Passing over a Node that cannot be decoded");
  }
  const std::string& name = node.metadata().name();
  unlisted_.erase(name);
  const bool changed = deleted ? cluster_.nodes.Remove(name) : cluster_.nodes.Put(ToNode(node));
  if (changed && nodes_listed_) callbacks_.node_changed(name);
}

void ClusterView::OnNodesListed() {
  for (const std::string& name : std::exchange(unlisted_, {})) cluster_.nodes.Remove(name);
  nodes_listed_ = true;
  callbacks_.changed();
}

void ClusterView::OnService(absl::string_view object) {
  api::Service service;
  if (!service.ParseFromArray(object.data(), static_cast<int>(object.size()))) {
    return env_.log.Error("Passing over a Service that cannot be decoded");
  }
  const auto& ips = service.spec().cluster_ips();
  cluster_.service_ips = {ips.begin(), ips.end()};
  callbacks_.changed();
}

void ClusterView::OnHealth(absl::string_view what, const absl::Status& status, bool& healthy) {
  if (std::exchange(healthy, status.ok()) == status.ok()) return;
  if (status.ok()) return callbacks_.changed();
  callbacks_.failed(base::Within(absl::StrCat("cannot follow ", what), status));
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
