#include "kubelet/server/node_metrics.h"

#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/util/text.h"
#include "base/util/version.h"

namespace mooring::kubelet {
namespace {

constexpr double kHour = 3600;
constexpr double kDay = 24 * kHour;

double SecondsLeft(const certmgr::CertificateSlot* slot, absl::Time now) {
  const auto pair = slot != nullptr ? slot->pair() : nullptr;
  return pair ? std::floor(absl::ToDoubleSeconds(pair->leaf().not_after - now)) : INFINITY;
}

double RenewErrors(const certmgr::CertificateSlot* slot) {
  return slot != nullptr ? static_cast<double>(slot->renew_errors()) : 0;
}

}  // namespace

NodeMetrics::NodeMetrics(const ServedNode& node)
    : node_(node),
      serving_ages_({60, kHour, 4 * kHour, kDay, 7 * kDay, 30 * kDay, 90 * kDay, 180 * kDay,
                     360 * kDay, 1440 * kDay}) {
  const certmgr::CertificateSlot* serving = node.serving_certificate;
  if (serving == nullptr) return;
  serving_pair_ = serving->pair();
  subscription_ = serving->Subscribe([this, serving] {
    const auto old = std::exchange(serving_pair_, serving->pair());
    if (!old || !serving_pair_ || old->leaf().der == serving_pair_->leaf().der) return;
    serving_ages_.Observe(
        absl::ToDoubleSeconds(node_.env.cluster_clock.Now() - old->leaf().not_before));
  });
}

void NodeMetrics::AddCertificates(base::MetricsText& metrics) const {
  const absl::Time now = node_.env.cluster_clock.Now();
  metrics.Gauge(
      "kubelet_certificate_manager_client_ttl_seconds",
      "Seconds until the client certificate expires; negative after that, +Inf if there is none.",
      SecondsLeft(&node_.client_certificate, now));
  metrics.Gauge(
      "kubelet_certificate_manager_server_ttl_seconds",
      "Seconds until the serving certificate expires; negative after that, +Inf if there is none.",
      SecondsLeft(node_.serving_certificate, now));
  metrics.Untyped("kubelet_certificate_manager_client_expiration_renew_errors",
                  "Failed attempts to renew the client certificate.",
                  RenewErrors(&node_.client_certificate));
  metrics.Untyped("kubelet_server_expiration_renew_errors",
                  "Failed attempts to renew the serving certificate.",
                  RenewErrors(node_.serving_certificate));
  metrics.Histogram("kubelet_certificate_manager_server_rotation_seconds",
                    "The age of each serving certificate when it was replaced.", serving_ages_);
}

std::string NodeMetrics::Text() const {
  base::MetricsText metrics;
  AddCertificates(metrics);
  const nodestatus::Presence::State state = node_.presence.state();
  metrics.Gauge("kubelet_node_name", "Always 1; the label is the node's name.", 1,
                {{"node", base::Printable(node_.options.node_name)}});
  metrics.Gauge("mooring_build_info", "Always 1; the label is Mooring's version.", 1,
                {{"version", std::string(base::kVersion)}});
  metrics.Gauge("mooring_heartbeat_age_seconds",
                "Seconds since the Lease was last renewed, or since the start.",
                absl::ToDoubleSeconds(state.heartbeat_age));
  metrics.Gauge("mooring_node_ready", "1 if the last report said Ready, else 0.",
                state.ready ? 1 : 0);
  std::set<std::string> reasons;
  for (const Wait& wait : node_.env.waits.List()) reasons.insert(wait.reason);
  for (const std::string& reason : reasons) {
    metrics.Gauge("mooring_waiting", "1 for each reason for which the node is waiting.", 1,
                  {{"reason", reason}});
  }
  for (const auto& [kind, count] : node_.client.counts()) {
    const auto& [method, status] = kind;
    metrics.Counter("rest_client_requests_total",
                    "Requests to the API server, by status and method.", static_cast<double>(count),
                    {{"code", status == 0 ? "<error>" : absl::StrCat(status)},
                     {"method", base::Printable(method)}});
  }
  return metrics.text();
}

}  // namespace mooring::kubelet
