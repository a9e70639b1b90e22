#include "certmgr/approver/controller.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log/metrics.h"
#include "base/util/try.h"
#include "certmgr/approver/objects.h"
#include "kube/informer/reflector.h"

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
      csrs_(FollowCsrs()) {}

base::Handle Controller::FollowCsrs() {
  const auto listing = [this] {
    for (auto& [requester, lane] : lanes_) lane.Mark();
  };
  return kube::Reflect(
      env_, shared_.client,
      {.resource = kube::kCsrs, .field_selector = absl::StrCat("spec.signerName=", kServingSigner)},
      {.listing = listing,
       .listed = [this] { OnCsrsListed(); },
       .changed = [this](absl::string_view object) { OnCsr(object, /*deleted=*/false); },
       .deleted = [this](absl::string_view object) { OnCsr(object, /*deleted=*/true); },
       .health = [this](const absl::Status& status) { OnCsrHealth(status); }});
}

std::optional<Verdict> Controller::Judge(const Request& request) const {
  if (!view_.current()) return std::nullopt;
  return policy_.Judge(request, view_.cluster());
}

void Controller::OnCsr(absl::string_view object, bool deleted) {
  api::Csr csr;
  if (!csr.ParseFromArray(object.data(), static_cast<int>(object.size()))) {
    return env_.log.Error("Passing over a CSR that cannot be decoded");
  }
  const auto found = lanes_.try_emplace(csr.spec().username(), shared_).first;
  Lane& lane = found->second;
  if (deleted || Settlement(csr) != nullptr) {
    lane.Remove(csr.metadata().name());
  } else {
    lane.Put(std::move(csr));
  }
  if (lane.size() == 0) lanes_.erase(found);
}

void Controller::OnCsrsListed() {
  for (auto& [requester, lane] : lanes_) lane.Sweep();
  std::erase_if(lanes_, [](const auto& named) { return named.second.size() == 0; });
  csrs_listed_ = true;
  NoteReadiness();
}

void Controller::OnCsrHealth(const absl::Status& status) {
  if (std::exchange(csrs_healthy_, status.ok()) && !status.ok()) {
    OnFailure(base::Within("cannot follow CSRs", status));
  }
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
  env_.log.Error(view_.current() ? "Carrying on with what is known" : "Judging nothing for now",
                 {{"err", error}});
  NoteReadiness();
}

void Controller::NoteReadiness() {
  if (!std::exchange(was_ready_, ready()) && ready()) {
    env_.log.Info("Judging serving CSRs", {{"nodes", view_.cluster().nodes.size()}});
  }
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

  add(kGauge, "ready", "1 while the approver is in touch with the cluster.", ready() ? 1 : 0);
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
  add(kCounter, "dropped_csrs_total", "CSRs passed over because their requester had too many.",
      counters.dropped);
  return text.text();
}

}  // namespace mooring::approver
