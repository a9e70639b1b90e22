#include "nodestatus/registrar.h"

#include <algorithm>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/env/wait_reasons.h"
#include "kube/api/api.h"
#include "kube/informer/node_informer.h"
#include "nodestatus/config/checks.h"

namespace mooring::nodestatus {
namespace {

constexpr absl::string_view kPart = "node";
constexpr absl::Duration kFirstHold = absl::Seconds(5);
constexpr int kMaxDoublings = 6;
// A Node that has lasted this long starts afresh.
constexpr absl::Duration kCalm = absl::Minutes(10);

// These follow from the Node's state, and controllers put them back if they still apply.
bool IsControllers(const api::Taint& taint) {
  constexpr absl::string_view kStates[] = {"not-ready",          "unreachable",   "unschedulable",
                                           "memory-pressure",    "disk-pressure", "pid-pressure",
                                           "network-unavailable"};
  absl::string_view key = taint.key();
  return absl::StartsWith(key, "node.cloudprovider.kubernetes.io/") ||
         (absl::ConsumePrefix(&key, "node.kubernetes.io/") && std::ranges::count(kStates, key) > 0);
}

void AddTaint(const Taint& taint, api::Node& node) {
  api::Taint& added = *node.mutable_spec()->add_taints();
  added.set_key(taint.key);
  added.set_value(taint.value);
  added.set_effect(taint.effect);
}

}  // namespace

Registrar::Registrar(Wiring wiring)
    : wiring_(std::move(wiring)),
      not_before_(wiring_.env.loop.Mono()),
      waker_(wiring_.env.loop, [this] { Reconcile(); }),
      retry_(wiring_.env.loop, wiring_.client, waker_),
      node_changed_(wiring_.view.Subscribe([this] { waker_.Soon(); })),
      facts_changed_(wiring_.sources.Subscribe([this] { waker_.Soon(); })) {}

void Registrar::Reconcile() {
  if (stopped_ || request_ || !wiring_.view.settled()) return;
  const api::Node* node = wiring_.view.node();
  if (!uid_.empty() && (node == nullptr || node->metadata().uid() != uid_)) OnDeleted();
  if (stopped_) return;
  if (node != nullptr) return OnFound(*node);

  base::Env& env = wiring_.env;
  const std::string& name = wiring_.view.name();
  if (!wiring_.config.register_node) {
    return env.waits.Set(kPart,
                         {.reason = base::Reason("NodeNotCreated"),
                          .message = "there is no Node " + name + ", and registerNode is off",
                          .remedy = "create the Node, or start with --register-node=true"});
  }
  if (env.loop.Mono() < not_before_) {
    waker_.At(not_before_);
    return env.waits.Set(kPart,
                         {.reason = base::Reason("NodeDeletedRepeatedly"),
                          .message = absl::StrCat("Node ", name, " has been deleted ", deletions_,
                                                  " times in a row, so it waits to register again"),
                          .remedy = "find what deletes it; to retire the machine, stop the agent "
                                    "or start it with --on-node-deleted=stop"});
  }
  if (wiring_.sources.gathering() || !retry_.Due()) return;
  creating_ = true;
  request_ = kube::Send<api::Node>(wiring_.client, kube::Create(kube::kNodes, NewNode()),
                                   [this](const absl::StatusOr<api::Node>& reply) {
                                     OnCreated(reply);
                                     waker_.Soon();
                                     request_.Reset();
                                   });
}

void Registrar::OnFound(const api::Node& node) {
  if (!uid_.empty()) return;
  uid_ = node.metadata().uid();
  base::Env& env = wiring_.env;
  const std::string& name = wiring_.view.name();
  not_before_ = env.loop.Mono();
  retry_.Succeeded();
  env.waits.Clear(kPart);
  const bool ours = std::exchange(creating_, false);
  env.log.Info(ours ? "Registered the Node" : "Adopting the Node", {{"node", name}, {"uid", uid_}});
  if (ours && deletions_ > 0) {
    const std::string lost = lost_labels_.empty() ? ""
                                                  : "; an administrator must restore the labels " +
                                                        absl::StrJoin(lost_labels_, ", ");
    wiring_.events.Warning(
        kube::NodeSubject(name), "NodeRegisteredAgain",
        absl::StrCat("Node ", name,
                     " was deleted, and has registered again with its cordon and taints", lost));
  }
  for (const Taint& taint : wiring_.config.register_with_taints) {
    if (ours || kube::HasTaint(node, taint.key)) continue;
    env.log.Warning(
        "The Node exists without a taint of --register-with-taints, and a node may not change its "
        "taints; use `kubectl taint`",
        {{"taint", taint.key}});
  }
}

void Registrar::OnDeleted() {
  uid_.clear();
  base::Env& env = wiring_.env;
  env.log.Warning("The Node was deleted", {{"node", wiring_.view.name()}});
  if (wiring_.config.stop_on_node_deleted) {
    stopped_ = true;
    if (wiring_.node_deleted) wiring_.node_deleted();
    return;
  }
  const base::MonoTime now = env.loop.Mono();
  deletions_ = now - not_before_ < kCalm ? deletions_ + 1 : 1;
  not_before_ =
      deletions_ == 1 ? now : now + kFirstHold * (1 << std::min(deletions_ - 2, kMaxDoublings));
}

api::Node Registrar::NewNode() {
  const Config& config = wiring_.config;
  const api::Node& old = wiring_.view.last_seen();
  api::Node node;
  node.mutable_metadata()->set_name(wiring_.view.name());
  lost_labels_.clear();
  for (const auto& [key, value] : old.metadata().labels()) {
    if (NodeMaySetLabel(key)) {
      (*node.mutable_metadata()->mutable_labels())[key] = value;
    } else {
      lost_labels_.push_back(absl::StrCat(key, "=", value));
    }
  }
  std::ranges::sort(lost_labels_);
  wiring_.labeller.ApplyToNewNode(*node.mutable_metadata());

  node.mutable_spec()->set_provider_id(config.provider_id.empty() ? old.spec().provider_id()
                                                                  : config.provider_id);
  node.mutable_spec()->set_unschedulable(old.spec().unschedulable());
  for (const api::Taint& taint : old.spec().taints()) {
    if (!IsControllers(taint)) *node.mutable_spec()->add_taints() = taint;
  }
  if (old.metadata().uid().empty()) {
    for (const Taint& taint : config.register_with_taints) AddTaint(taint, node);
  }
  if (config.external_cloud_provider && !kube::HasTaint(node, kube::kCloudProviderTaint)) {
    AddTaint({std::string(kube::kCloudProviderTaint), "true", "NoSchedule"}, node);
  }
  *node.mutable_status() = wiring_.status.ForNewNode();
  return node;
}

void Registrar::OnCreated(const absl::StatusOr<api::Node>& node) {
  if (node.ok()) {
    wiring_.view.Learn(*node);
    OnFound(*node);
    return wiring_.status.Created(*node);
  }
  retry_.Failed();
  // Without an answer it may have landed.
  const bool answered = kube::HttpStatus(node.status()) / 100 == 4;
  if (answered) creating_ = false;
  if (!answered || absl::IsAlreadyExists(node.status())) wiring_.view.Doubt();
  ShowRefusal(
      wiring_.env, kPart, node.status(),
      {.reason = base::Reason("RegistrationRefused"),
       .message = "cannot create Node " + wiring_.view.name(),
       .remedy = "mend what the API server objects to, or have an administrator create the Node"});
}

}  // namespace mooring::nodestatus
