#include "kube/informer/node_informer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "kube/api/api.h"

namespace mooring::kube {
namespace {

constexpr absl::string_view kPart = "node-watch";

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
    : env_(env),
      name_(std::move(name)),
      informer_(env, client,
                {.resource = kNodes,
                 .field_selector = "metadata.name=" + name_,
                 // NodeWatchRefused says more, so it hides WatchNotCurrent.
                 .wait_dependencies = base::Dependencies{.needs = base::Need::kNode}},
                {.changed =
                     [this](const std::string&, api::Node node) {
                       Replace(std::make_shared<api::Node>(std::move(node)));
                     },
                 .deleted = [this](const std::string&, const api::Node*) { Replace(nullptr); },
                 .listed =
                     [this] {
                       if (!synced_) Replace(nullptr);
                     },
                 .health = [this](const absl::Status& status) { ReportHealth(status); }}) {}

// An equal resource version does not prove that nothing changed, since a restored etcd reuses them.
void NodeInformer::Replace(std::shared_ptr<const api::Node> node) {
  synced_ = true;
  node_ = std::move(node);
  changed_.Emit();
}

void NodeInformer::ReportHealth(const absl::Status& status) {
  // The client has its own waits for a server that is unreachable or failing.
  if (HttpStatus(status) / 100 != 4 && !absl::IsDataLoss(status)) return env_.waits.Clear(kPart);
  env_.waits.Set(
      kPart, {.reason = base::Reason("NodeWatchRefused"),
              .message = absl::StrCat("cannot watch Node ", name_, ": ", status.message()),
              .remedy = absl::StrCat("check that the kubeconfig names this cluster's API server, "
                                     "and that its credential may list and watch Node ",
                                     name_, ", as system:node:", name_, " may")});
}

}  // namespace mooring::kube
