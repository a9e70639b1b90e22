#include "certmgr/approver/controller.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log/metrics.h"
#include "base/util/try.h"
#include "certmgr/approver/objects.h"

namespace mooring::approver {

Controller::Controller(base::Env& env, kube::Client& client, Policy policy,
                       ClusterView::Options view, bool dry_run)
    : env_(env),
      policy_(std::move(policy)),
      shared_{.env = env,
              .client = client,
              .judge = [this](const Request& request) { return Judge(request); },
              .dry_run = dry_run},
      view_(env, client, std::move(view),
            {.node_changed = [this](const std::string& name) { OnNodeChanged(name); },
             .changed = [this] { OnClusterChanged(); },
             .failed = [this](const absl::Status& error) { OnFailure(error); }}),
      csrs_(env, client,
            {.resource = kube::kCsrs,
             .field_selector = absl::StrCat("spec.signerName=", kServingSigner),
             // One node can make this list very long.
             .watch_while_listing = true},
            {.changed = [this](const std::string& name,
                               api::Csr csr) { OnCsr(name, std::move(csr)); },
             .deleted = [this](const std::string& name, const api::Csr*) { RemoveCsr(name); },
             .listed = [this] { OnCsrsListed(); },
             .health = [this](const absl::Status& status) { OnCsrHealth(status); }}),
      waits_subscription_(env.waits.Subscribe([this] { NoteReadiness(); })) {}

absl::Status Controller::Readiness() const {
  if (const std::vector<Wait> waits = env_.waits.List(); !waits.empty())
    return absl::UnavailableError(absl::StrCat(waits.front().reason, ": ", waits.front().message));
  if (!view_.healthy())
    return absl::UnavailableError("the Nodes, the Service or the inventory are not up to date");
  if (!csrs_listed_ || !csrs_.health().ok())
    return absl::UnavailableError("the CSRs are not up to date");
  return absl::OkStatus();
}

std::optional<Verdict> Controller::Judge(const Request& request) const {
  if (!view_.current()) return std::nullopt;
  return policy_.Judge(request, view_.cluster());
}

void Controller::OnCsr(const std::string& name, api::Csr csr) {
  const std::string requester = csr.spec().username();
  const bool settled = Settlement(csr) != nullptr;
  // While no watch was open, another requester may have taken the name.
  const auto known = shared_.requesters.find(name);
  if (settled || (known != shared_.requesters.end() && known->second != requester)) RemoveCsr(name);
  if (settled) return;
  const auto lane = lanes_.try_emplace(requester, shared_).first;
  lane->second.Put(std::move(csr));
  if (lane->second.size() == 0) lanes_.erase(lane);
}

void Controller::RemoveCsr(const std::string& name) {
  const auto requester = shared_.requesters.find(name);
  if (requester == shared_.requesters.end()) return;
  const auto lane = lanes_.find(requester->second);
  lane->second.Remove(name);
  if (lane->second.size() == 0) lanes_.erase(lane);
}

void Controller::OnCsrsListed() {
  csrs_listed_ = true;
  NoteReadiness();
}

void Controller::OnCsrHealth(const absl::Status& status) {
  if (!status.ok()) OnFailure(base::Within("cannot watch CSRs", status));
  NoteReadiness();
}

void Controller::OnNodeChanged(const std::string& name) {
  const std::string user = absl::StrCat("system:node:", name);
  for (auto& [requester, lane] : lanes_) {
    if (requester == user || lane.contested()) lane.Reconsider();
  }
}

void Controller::OnClusterChanged() {
  for (auto& [requester, lane] : lanes_) lane.Reconsider();
  NoteReadiness();
}

void Controller::OnFailure(const absl::Status& error) {
  // A failing watch is retried every few seconds, and would fill the log.
  if (error != last_failure_) {
    env_.log.Error(view_.current() ? "Carrying on with what is known" : "Judging nothing for now",
                   {{"err", error}});
  }
  last_failure_ = error;
  NoteReadiness();
}

void Controller::NoteReadiness() {
  const bool is_ready = ready();
  if (is_ready && !was_ready_) {
    last_failure_ = absl::OkStatus();
    env_.log.Info("Judging serving CSRs", {{"nodes", view_.cluster().nodes.size()}});
  }
  was_ready_ = is_ready;
}

std::string Controller::Metrics() const {
  const Counters& counters = shared_.counters;
  base::MetricsText text;
  const auto add = [&](auto kind, absl::string_view name, absl::string_view help, uint64_t value,
                       const base::MetricsText::Labels& labels = {}) {
    (text.*kind)(absl::StrCat("mooring_approver_", name), help, static_cast<double>(value), labels);
  };
  constexpr auto kGauge = &base::MetricsText::Gauge;
  constexpr auto kCounter = &base::MetricsText::Counter;
  size_t unsettled = 0;
  for (const auto& [requester, lane] : lanes_) unsettled += lane.size();

  add(kGauge, "ready", "1 while the approver has read the cluster and its watches work.",
      ready() ? 1 : 0);
  add(kGauge, "nodes", "Nodes known.", view_.cluster().nodes.size());
  add(kGauge, "unsettled_csrs", "Serving CSRs that are neither approved nor denied.", unsettled);
  add(kGauge, "inventory_stale", "1 while the inventory file is bad and the last good one is used.",
      view_.inventory_stale() ? 1 : 0);
  for (const auto& [outcome, count] : counters.verdicts) {
    add(kCounter, "verdicts_total", "Verdicts reached, by the rule behind them.", count,
        {{"verdict", std::string(DecisionName(outcome.first))}, {"rule", outcome.second}});
  }
  add(kCounter, "write_errors_total", "Failed writes of a verdict or an Event.",
      counters.write_errors);
  add(kCounter, "dropped_csrs_total",
      "CSRs skipped because their requester exceeded its memory limit.", counters.dropped);
  return text.text();
}

}  // namespace mooring::approver
