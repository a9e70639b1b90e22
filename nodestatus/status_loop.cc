#include "nodestatus/status_loop.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "base/env/wait_reasons.h"
#include "kube/api/api.h"
#include "kube/informer/node_informer.h"
#include "nodestatus/node_patch.h"

namespace mooring::nodestatus {
namespace {

constexpr absl::string_view kReadyPart = "ready";

// Some supported API servers do not have these fields, or have them behind a feature gate.
bool IsOptionalField(absl::string_view field) {
  return field == "status.declaredFeatures" || field == "status.runtimeHandlers" ||
         field == "status.nodeInfo.swap" || absl::StartsWith(field, "status.features.");
}

absl::Time ReadyHeartbeat(const api::NodeStatus& status) {
  const auto ready = std::ranges::find(status.conditions(), "Ready", &api::NodeCondition::type);
  return ready == status.conditions().end() ? absl::InfinitePast()
                                            : kube::FromTime(ready->last_heartbeat_time());
}

// Records the Events that the kubelet records when one of its conditions changes.
void RecordConditionChanges(kube::EventRecorder& events, const api::NodeStatus& before,
                            const api::Node& node) {
  const std::string& name = node.metadata().name();
  const kube::EventSubject subject = kube::NodeSubject(name);
  for (const api::NodeCondition& condition : node.status().conditions()) {
    const auto old =
        std::ranges::find(before.conditions(), condition.type(), &api::NodeCondition::type);
    const bool is_new = old == before.conditions().end();
    absl::string_view reason = condition.reason();
    if ((!is_new && old->status() == condition.status()) ||
        !absl::ConsumePrefix(&reason, "Kubelet"))
      continue;
    if (is_new && reason == "NotReady") continue;
    events.Normal(subject, absl::StrCat("Node", reason),
                  absl::StrCat("Node ", name, ": ", condition.message()));
  }
}

}  // namespace

StatusLoop::StatusLoop(Wiring wiring)
    : wiring_(std::move(wiring)),
      env_(wiring_.context.env),
      node_name_(wiring_.context.view.name()),
      wanted_(wiring_.config, wiring_.sources, wiring_.port),
      waker_(env_.loop, [this] { Reconcile(); }),
      writer_(wiring_.context, waker_, "node-status",
              [this] {
                return Wait{.reason = base::Reason("StatusNotReported"),
                            .message = "cannot write the Node's status",
                            .remedy = RequestRemedy(
                                node_name_, "patch nodes/" + node_name_ + " --subresource=status")};
              }),
      node_changed_(wiring_.context.view.Subscribe([this] { waker_.Soon(); })),
      facts_changed_(wiring_.sources.Subscribe([this] { waker_.Soon(); })) {}

api::NodeStatus StatusLoop::ForNewNode() {
  const absl::Time now = env_.loop.Now();
  api::NodeStatus status = wanted_.For({}, now);
  wanted_.PrepareToSend(status, now);
  sent_heartbeat_ = ReadyHeartbeat(status);
  return status;
}

void StatusLoop::Reconcile() {
  const api::Node* node = writer_.Begin();
  if (node == nullptr || wiring_.sources.gathering()) return;
  RecordCordon(*node);
  const absl::Time now = env_.loop.Now();
  api::NodeStatus status = wanted_.For(*node, now);
  if (CheckForAnotherMachine(node->status(), status)) {
    // Heartbeats have whole seconds. If the other machine runs Mooring, it can recognise the next
    // report as foreign only if that has a later heartbeat than its own.
    next_patch_not_before_ = env_.loop.Mono() + absl::Seconds(1);
  }
  if (env_.loop.Mono() < next_patch_not_before_) return waker_.At(next_patch_not_before_);

  FieldChanges changes = PendingChanges(node->status(), status);
  if (changes.empty()) wanted_.Confirmed();
  const bool periodic = last_report_ && last_report_->next <= env_.loop.Mono();
  if (!writer_.Plan(std::move(changes), periodic || !last_report_)) {
    if (!last_report_) return;
    // A patch may have changed the conditions although its reply was lost.
    PublishConditions(*node);
    if (!periodic) waker_.At(last_report_->next);
    return;
  }
  wanted_.PrepareToSend(status, now);
  sent_heartbeat_ = ReadyHeartbeat(status);
  if (periodic) wiring_.context.view.PauseWatch();
  writer_.Send(StatusPatch(*node, status), "status",
               [this, before = node->status(), status, periodic](const api::Node& written) {
                 unsupported_changes_ = StatusChanges(written.status(), status);
                 std::erase_if(unsupported_changes_,
                               [](const auto& change) { return !IsOptionalField(change.first); });
                 OnReported(before, written, periodic);
               });
}

void StatusLoop::RecordCordon(const api::Node& node) {
  if (unschedulable_ == node.spec().unschedulable()) return;
  unschedulable_ = node.spec().unschedulable();
  wiring_.events.Normal(kube::NodeSubject(node_name_),
                        unschedulable_ ? "NodeNotSchedulable" : "NodeSchedulable",
                        absl::StrCat("Node ", node_name_,
                                     unschedulable_ ? " is cordoned" : " is no longer cordoned"));
}

// Returns true if the Node has a new report that describes another machine. An edit by an
// administrator or a controller is no report, since it does not bring a new heartbeat.
bool StatusLoop::CheckForAnotherMachine(const api::NodeStatus& current,
                                        const api::NodeStatus& wanted) {
  const absl::Time heartbeat = ReadyHeartbeat(current);
  const bool new_report = heartbeat != absl::InfinitePast() && heartbeat != seen_heartbeat_ &&
                          heartbeat != sent_heartbeat_ && heartbeat != foreign_heartbeat_;
  seen_heartbeat_ = heartbeat;
  if (!new_report || DescribeMachine(current) == DescribeMachine(wanted)) return false;
  foreign_heartbeat_ = heartbeat;
  DuplicateDetector& duplicates = wiring_.context.duplicates;
  if (!last_report_) {
    duplicates.NotePreviousReport(current);
    return false;
  }
  duplicates.NoteForeignReport(current);
  return true;
}

FieldChanges StatusLoop::PendingChanges(const api::NodeStatus& current,
                                        const api::NodeStatus& wanted) const {
  FieldChanges changes = StatusChanges(current, wanted);
  std::erase_if(changes, [this](const auto& change) {
    const auto dropped = unsupported_changes_.find(change.first);
    return dropped != unsupported_changes_.end() && dropped->second == change.second;
  });
  // The node controller sets the conditions to Unknown after each outage. That is no fight, and
  // recovery must not be delayed, so each such occasion counts as a new value.
  for (const api::NodeCondition& condition : current.conditions()) {
    const auto change = changes.find("status.conditions." + condition.type());
    if (change != changes.end() && condition.status() == "Unknown")
      absl::StrAppend(&change->second, condition.last_transition_time().seconds());
  }
  return changes;
}

void StatusLoop::OnReported(const api::NodeStatus& before, const api::Node& node, bool periodic) {
  base::Loop& loop = env_.loop;
  // A wide spread after a change keeps nodes that changed together from reporting together.
  const double spread = periodic ? 0.04 : 0.5;
  const absl::Duration period = wiring_.config.node_status_report_frequency;
  env_.log.Verbose(last_report_ ? 2 : 0, "Reported the Node's status",
                   {{"first", last_report_ ? "false" : "true"}});
  last_report_ = {.time = loop.Now(),
                  .next = loop.Mono() +
                          base::RandomBetween(loop, period * (1 - spread), period * (1 + spread))};
  RecordConditionChanges(wiring_.events, before, node);
  // Once this process has reported its boot ID, a different one is not from an earlier boot.
  const std::string& old_boot = before.node_info().boot_id();
  const std::string& boot = node.status().node_info().boot_id();
  if (!boot_id_reported_ && !old_boot.empty() && old_boot != boot) {
    wiring_.events.Warning(
        kube::NodeSubject(node_name_), "Rebooted",
        absl::StrCat("Node ", node_name_, " has rebooted; its boot ID is now ", boot));
  }
  if (!boot.empty() && boot == wiring_.sources.merged().system.boot_id) boot_id_reported_ = true;
  PublishConditions(node);
  wiring_.reported(periodic);
  waker_.Soon();
}

void StatusLoop::PublishConditions(const api::Node& node) {
  std::vector<Condition> conditions;
  for (const api::NodeCondition& condition : node.status().conditions()) {
    conditions.push_back(
        {condition.type(), condition.status(), condition.reason(), condition.message()});
  }
  const api::NodeCondition* ready = kube::FindCondition(node, "Ready");
  if (ready == nullptr || ready->status() == "True") {
    env_.waits.Clear(kReadyPart);
  } else {
    env_.waits.Set(kReadyPart,
                   {.reason = base::Reason("NotReady"),
                    .message = ready->message(),
                    .remedy = "fix the source that the message names; `mooring status` lists its "
                              "own wait if it has one, and `kubectl describe node " +
                              node_name_ + "` its conditions"});
  }
  if (!last_report_ || conditions == last_report_->conditions) return;
  last_report_->conditions = std::move(conditions);
  wiring_.reported(false);
}

}  // namespace mooring::nodestatus
