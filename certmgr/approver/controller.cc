#include "certmgr/approver/controller.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log/metrics.h"
#include "certmgr/approver/objects.h"

namespace mooring::approver {

Controller::Controller(base::Env& env, kube::Client& client, Options options)
    : env_(env),
      policy_(std::move(options.serving)),
      waits_subscription_(env.waits.Subscribe([this] { NoteReadiness(); })) {
  if (policy_) StartServing(client, std::move(options.view), options.dry_run);
  if (options.clients) {
    clients_.emplace(env, client, *std::move(options.clients), options.dry_run, counters_,
                     [this](const absl::Status& status) { OnHealth(status); });
  }
}

void Controller::StartServing(kube::Client& client, ClusterView::Options view, bool dry_run) {
  const auto health = [this](const absl::Status& status) { OnHealth(status); };
  view_.emplace(env_, client, std::move(view),
                ClusterView::Callbacks{
                    .node_changed = [this](const std::string& name) { OnNodeChanged(name); },
                    .changed =
                        [this] {
                          serving_->Reconsider([](const auto&, const auto&) { return true; });
                          NoteReadiness();
                        },
                    .failed = health});
  const auto judge = [this](const api::Csr& csr) -> std::optional<Verdict> {
    if (!view_->current()) return std::nullopt;
    return policy_->Judge(ToRequest(csr), view_->cluster());
  };
  serving_.emplace(
      env_, client, kServingSigner, dry_run, counters_,
      CsrQueue::Callbacks{.judge = judge,
                          .lane_of = [](const api::Csr& csr) { return csr.spec().username(); },
                          .health = health});
}

absl::Status Controller::Readiness() const {
  if (const std::vector<Wait> waits = env_.waits.List(); !waits.empty())
    return absl::UnavailableError(absl::StrCat(waits.front().reason, ": ", waits.front().message));
  if (view_ && !view_->healthy())
    return absl::UnavailableError("the Nodes, the Service or the inventory are not up to date");
  if ((serving_ && !serving_->current()) || (clients_ && !clients_->queue().current()))
    return absl::UnavailableError("the CSRs are not up to date");
  return absl::OkStatus();
}

void Controller::OnNodeChanged(const std::string& name) {
  const std::string user = absl::StrCat("system:node:", name);
  serving_->Reconsider([&](const std::string& requester, const Lane& lane) {
    return requester == user || lane.contested();
  });
}

void Controller::OnHealth(const absl::Status& status) {
  // A failing watch is retried every few seconds, and would fill the log.
  if (!status.ok() && std::exchange(last_failure_, status) != status) {
    env_.log.Error(
        !view_ || view_->current() ? "Carrying on with what is known" : "Judging nothing for now",
        {{"err", status}});
  }
  NoteReadiness();
}

void Controller::NoteReadiness() {
  const bool is_ready = ready();
  if (is_ready && !was_ready_) {
    last_failure_ = absl::OkStatus();
    if (view_) env_.log.Info("Judging serving CSRs", {{"nodes", view_->cluster().nodes.size()}});
    if (clients_) env_.log.Info("Judging client CSRs");
  }
  was_ready_ = is_ready;
}

std::string Controller::Metrics() const {
  base::MetricsText text;
  const auto add = [&](auto kind, absl::string_view name, absl::string_view help, uint64_t value,
                       const base::MetricsText::Labels& labels = {}) {
    (text.*kind)(absl::StrCat("mooring_approver_", name), help, static_cast<double>(value), labels);
  };
  constexpr auto kGauge = &base::MetricsText::Gauge;
  constexpr auto kCounter = &base::MetricsText::Counter;

  add(kGauge, "ready", "1 while the approver has read the cluster and its watches work.",
      ready() ? 1 : 0);
  add(kGauge, "nodes", "Nodes known.", view_ ? view_->cluster().nodes.size() : 0);
  add(kGauge, "unsettled_csrs", "Serving CSRs that are neither approved nor denied.",
      serving_ ? serving_->size() : 0);
  add(kGauge, "inventory_stale", "1 while the inventory file is bad and the last good one is used.",
      view_ && view_->inventory_stale() ? 1 : 0);
  if (clients_) {
    add(kGauge, "unsettled_client_csrs", "Client CSRs that are neither approved nor denied.",
        clients_->queue().size());
    add(kGauge, "machines_stale",
        "1 while the list of machines or their CA file is bad and the last good one is used.",
        clients_->stale() ? 1 : 0);
    add(kGauge, "back_door_open",
        "1 while a bootstrap token's client CSRs are approved without a machine key.",
        clients_->back_door_open() ? 1 : 0);
  }
  for (const auto& [outcome, count] : counters_.verdicts) {
    add(kCounter, "verdicts_total", "Verdicts reached, by the rule behind them.", count,
        {{"verdict", std::string(DecisionName(outcome.first))}, {"rule", outcome.second}});
  }
  add(kCounter, "write_errors_total", "Failed writes of a verdict or an Event.",
      counters_.write_errors);
  add(kCounter, "dropped_csrs_total",
      "CSRs skipped because their requester exceeded its memory limit.", counters_.dropped);
  return text.text();
}

}  // namespace mooring::approver
