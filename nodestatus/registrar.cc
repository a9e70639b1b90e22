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
constexpr char kUnschedulableTaint[] = "node.kubernetes.io/unschedulable";

// Controllers derive these taints from the Node's state, and add them again if they still apply.
bool IsSetByControllers(const api::Taint& taint) {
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
      env_(wiring_.context.env),
      view_(wiring_.context.view),
      not_before_(env_.loop.Mono()),
      waker_(env_.loop, [this] { Reconcile(); }),
      retry_(env_.loop, wiring_.context.client, waker_),
      watchdog_(env_, wiring_.context.client, "node-create",
                [this] {
                  return Wait{
                      .reason = base::Reason("RegistrationRefused"),
                      .message = "cannot create Node " + view_.name(),
                      .remedy =
                          "if the error names a label, a taint or an ID, correct --node-labels, "
                          "--register-with-taints or --provider-id; otherwise " +
                          RequestRemedy(view_.name(), "create nodes")};
                }),
      node_changed_(view_.Subscribe([this] { waker_.Soon(); })),
      facts_changed_(wiring_.sources.Subscribe([this] { waker_.Soon(); })) {}

void Registrar::Reconcile() {
  if (stopped_ || request_ || !view_.current()) return;
  const api::Node* node = view_.node();
  if (!uid_.empty() && (node == nullptr || node->metadata().uid() != uid_)) OnDeleted();
  if (stopped_) return;
  if (node != nullptr) return OnFound(*node);

  const std::string& name = view_.name();
  if (!wiring_.config.register_node) {
    return env_.waits.Set(
        kPart,
        {.reason = base::Reason("NodeNotCreated"),
         .message = "there is no Node " + name + ", and registerNode is off",
         .remedy = "create the Node with `kubectl create`, or start with --register-node=true"});
  }
  if (env_.loop.Mono() < not_before_) {
    waker_.At(not_before_);
    return env_.waits.Set(
        kPart,
        {.reason = base::Reason("NodeDeletedRepeatedly"),
         .message = absl::StrCat("Node ", name, " has been deleted ", deletions_.responses(),
                                 " times in a row, so it waits to register again"),
         .remedy =
             "find what deletes it (kubectl get events --field-selector involvedObject.name=" +
             name +
             "); to retire the machine, stop the agent "
             "or start it with --on-node-deleted=stop"});
  }
  env_.waits.Clear(kPart);
  watchdog_.Expect();
  if (wiring_.sources.gathering() || !retry_.Due()) return;
  create_sent_ = true;
  view_.PauseWatch();
  request_ = kube::Send<api::Node>(
      wiring_.context.client, kube::Create(kube::kNodes, NewNode()),
      [this, version = view_.version()](const absl::StatusOr<api::Node>& reply) {
        OnCreated(reply, version);
        waker_.Soon();
        request_.Reset();
      });
}

void Registrar::OnFound(const api::Node& node) {
  if (!uid_.empty()) return;
  uid_ = node.metadata().uid();
  const std::string& name = view_.name();
  watchdog_.Satisfy();
  retry_.Succeeded();
  env_.waits.Clear(kPart);
  const bool ours = create_sent_;
  create_sent_ = false;
  env_.log.Info(ours ? "Registered the Node" : "Adopting the Node",
                {{"node", name}, {"uid", uid_}});
  if (ours && deletions_.responses() > 0) {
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
    env_.log.Warning(
        "The Node exists without a taint of --register-with-taints, and a node may not change its "
        "taints; use `kubectl taint`",
        {{"taint", taint.key}});
  }
}

void Registrar::OnDeleted() {
  uid_.clear();
  env_.log.Warning("The Node was deleted", {{"node", view_.name()}});
  if (wiring_.config.stop_on_node_deleted) {
    stopped_ = true;
    if (wiring_.node_deleted) wiring_.node_deleted();
    return;
  }
  deletions_.NoteChange(env_.loop.Mono());
  not_before_ = deletions_.due();
  deletions_.NoteResponse();
}

api::Node Registrar::NewNode() {
  const Config& config = wiring_.config;
  const api::Node& old = view_.last_seen();
  api::Node node;
  node.mutable_metadata()->set_name(view_.name());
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
    if (!IsSetByControllers(taint)) *node.mutable_spec()->add_taints() = taint;
  }
  if (old.metadata().uid().empty()) {
    for (const Taint& taint : config.register_with_taints) AddTaint(taint, node);
    if (!config.register_schedulable) {
      node.mutable_spec()->set_unschedulable(true);
      if (!kube::HasTaint(node, kUnschedulableTaint))
        AddTaint({kUnschedulableTaint, "", "NoSchedule"}, node);
    }
  }
  if (config.external_cloud_provider && !kube::HasTaint(node, kube::kCloudProviderTaint)) {
    AddTaint({std::string(kube::kCloudProviderTaint), "true", "NoSchedule"}, node);
  }
  *node.mutable_status() = wiring_.status.ForNewNode();
  return node;
}

void Registrar::OnCreated(const absl::StatusOr<api::Node>& node,
                          const std::string& version_at_send) {
  if (node.ok()) {
    view_.NoteReply(*node, version_at_send);
    OnFound(*node);
    return wiring_.status.Created(*node);
  }
  view_.NoteFailure();
  retry_.Failed();
  // Unless the server has refused it, the request may have created the Node.
  const bool refused = kube::HttpStatus(node.status()) / 100 == 4;
  if (refused) create_sent_ = false;
  if (!refused || absl::IsAlreadyExists(node.status())) view_.MarkStale();
  watchdog_.NoteError(node.status());
}

}  // namespace mooring::nodestatus
