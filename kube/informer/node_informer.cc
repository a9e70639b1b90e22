#include "kube/informer/node_informer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "kube/api/api.h"
#include "kube/informer/reflector.h"

namespace mooring::kube {
namespace {

constexpr absl::string_view kPart = "node-watch";

bool SameVersion(const std::optional<api::Node>& a, const std::optional<api::Node>& b) {
  if (!a || !b) return !a && !b;
  return a->metadata().uid() == b->metadata().uid() &&
         a->metadata().resource_version() == b->metadata().resource_version();
}

}  // namespace

bool HasTaint(const api::Node& node, absl::string_view key) {
  const auto& taints = node.spec().taints();
  return std::any_of(taints.begin(), taints.end(),
                     [key](const api::Taint& taint) { return taint.key() == key; });
}

const api::NodeCondition* FindCondition(const api::Node& node, absl::string_view type) {
  for (const api::NodeCondition& condition : node.status().conditions()) {
    if (condition.type() == type) return &condition;
  }
  return nullptr;
}

NodeInformer::NodeInformer(base::Env& env, Client& client, std::string name)
    : env_(env), name_(std::move(name)) {
  ReflectCallbacks callbacks;
  callbacks.listing = [this] {
    listing_ = true;
    listed_.reset();
  };
  callbacks.listed = [this] {
    listing_ = false;
    Replace(std::exchange(listed_, std::nullopt));
  };
  callbacks.changed = [this](absl::string_view object) {
    api::Node node;
    if (!node.ParseFromArray(object.data(), static_cast<int>(object.size()))) {
      env_.log.Error("Ignoring a Node that cannot be decoded", {{"node", name_}});
      if (listing_) listed_ = node_;
    } else if (listing_) {
      listed_ = std::move(node);
    } else {
      Replace(std::move(node));
    }
  };
  callbacks.deleted = [this](absl::string_view) { Replace(std::nullopt); };
  callbacks.health = [this](const absl::Status& status) { ReportHealth(status); };
  watch_ = Reflect(env, client, {.resource = kNodes, .field_selector = "metadata.name=" + name_},
                   std::move(callbacks));
}

void NodeInformer::Replace(std::optional<api::Node> node) {
  if (std::exchange(synced_, true) && SameVersion(node, node_)) return;
  node_ = std::move(node);
  changed_.Emit();
}

void NodeInformer::ReportHealth(const absl::Status& status) {
  // The client speaks for a server that is away or failing.
  if (HttpStatus(status) / 100 != 4 && !absl::IsDataLoss(status)) return env_.waits.Clear(kPart);
  env_.waits.Set(
      kPart, {.reason = base::Reason("NodeWatchRefused"),
              .message = absl::StrCat("cannot watch Node ", name_, ": ", status.message()),
              .remedy = absl::StrCat("check that the kubeconfig names this cluster's API server, "
                                     "and that its credential may list and watch Node ",
                                     name_, ", as system:node:", name_, " may")});
}

}  // namespace mooring::kube
