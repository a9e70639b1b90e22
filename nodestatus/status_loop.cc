#include "nodestatus/status_loop.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "base/env/wait_reasons.h"
#include "kube/informer/node_informer.h"
#include "nodestatus/node_patch.h"

namespace mooring::nodestatus {
namespace {

constexpr absl::string_view kReadyPart = "ready";

// The kubelet's Events for a change of status.
void RecordChanges(kube::EventRecorder& events, const api::NodeStatus& before,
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
  const std::string& boot = node.status().node_info().boot_id();
  if (!before.node_info().boot_id().empty() && before.node_info().boot_id() != boot) {
    events.Warning(subject, "Rebooted",
                   absl::StrCat("Node ", name, " has rebooted; its boot ID is now ", boot));
  }
}

}  // namespace

StatusLoop::StatusLoop(Wiring wiring)
    : wiring_(std::move(wiring)),
      wanted_(wiring_.config, wiring_.sources, wiring_.port),
      waker_(wiring_.env.loop, [this] { Reconcile(); }),
      writer_(wiring_.env, wiring_.client, wiring_.view, waker_, "node-status",
              {.reason = base::Reason("StatusNotReported"),
               .message = "cannot write the Node's status",
               .remedy = "mend what the API server objects to; the credential must be allowed to "
                         "patch nodes/status"}),
      node_changed_(wiring_.view.Subscribe([this] { waker_.Soon(); })),
      facts_changed_(wiring_.sources.Subscribe([this] { waker_.Soon(); })) {}

api::NodeStatus StatusLoop::ForNewNode() {
  const absl::Time now = wiring_.env.loop.Now();
  api::NodeStatus status = wanted_.For({}, now);
  wanted_.PrepareToSend(status, now);
  return status;
}

void StatusLoop::Reconcile() {
  const api::Node* node = writer_.Base();
  if (node == nullptr || wiring_.sources.gathering()) return;
  if (std::exchange(unschedulable_, node->spec().unschedulable()) != unschedulable_) {
    wiring_.events.Normal(kube::NodeSubject(wiring_.view.name()),
                          unschedulable_ ? "NodeNotSchedulable" : "NodeSchedulable",
                          absl::StrCat("Node ", wiring_.view.name(),
                                       unschedulable_ ? " is cordoned" : " is no longer cordoned"));
  }

  base::Loop& loop = wiring_.env.loop;
  api::NodeStatus status = wanted_.For(*node, loop.Now());
  const std::string changes = StatusChanges(node->status(), status);
  const bool forced = !last_report_.has_value();
  const bool periodic = !forced && last_report_->next <= loop.Mono();
  if (changes.empty()) wanted_.Confirmed();
  if (!forced && !periodic && (changes.empty() || changes == futile_)) {
    // A patch whose reply was lost may have made it so.
    writer_.Idle();
    Show(*node);
    return waker_.At(last_report_->next);
  }
  if (!writer_.Due()) return;
  wanted_.PrepareToSend(status, loop.Now());
  writer_.Send(StatusPatch(*node, status), "status",
               [this, before = node->status(), status, periodic](const api::Node& written) {
                 futile_ = StatusChanges(written.status(), status);
                 OnReported(before, written, periodic);
               });
}

void StatusLoop::OnReported(const api::NodeStatus& before, const api::Node& node, bool periodic) {
  base::Loop& loop = wiring_.env.loop;
  // A wide spread after a change keeps nodes that changed together from reporting together.
  const double spread = periodic ? 0.04 : 0.5;
  const absl::Duration period = wiring_.config.node_status_report_frequency;
  wiring_.env.log.Verbose(last_report_ ? 2 : 0, "Reported the Node's status",
                          {{"first", last_report_ ? "false" : "true"}});
  last_report_ = {.time = loop.Now(),
                  .next = loop.Mono() +
                          base::RandomBetween(loop, period * (1 - spread), period * (1 + spread))};
  RecordChanges(wiring_.events, before, node);
  Show(node);
  wiring_.reported(periodic);
  waker_.Soon();
}

void StatusLoop::Show(const api::Node& node) {
  std::vector<Condition> conditions;
  for (const api::NodeCondition& condition : node.status().conditions()) {
    conditions.push_back(
        {condition.type(), condition.status(), condition.reason(), condition.message()});
  }
  const api::NodeCondition* ready = kube::FindCondition(node, "Ready");
  if (ready == nullptr || ready->status() == "True") {
    wiring_.env.waits.Clear(kReadyPart);
  } else {
    wiring_.env.waits.Set(kReadyPart, {.reason = base::Reason("NotReady"),
                                       .message = ready->message(),
                                       .remedy = "mend what the message names"});
  }
  if (!last_report_ || conditions == last_report_->conditions) return;
  last_report_->conditions = std::move(conditions);
  wiring_.reported(false);
}

}  // namespace mooring::nodestatus
