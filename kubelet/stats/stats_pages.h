#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "kubelet/stats/cpu_rates.h"
#include "kubelet/stats/machine_usage.h"
#include "kubelet/stats/pod_stats_source.h"

namespace mooring::kubelet {

// All that one scrape has found. A page leaves out whatever is absent.
struct StatsSample {
  std::string node_name;
  MachineUsage machine;
  absl::Time machine_time;
  std::optional<FilesystemUsage> filesystem;
  absl::Time filesystem_time;
  PodSample pods;  // As PodStatsSource has checked them.
  CpuRates rates;
  bool incomplete = false;  // Something that should have been read was not.
};

// The body of /metrics/resource, in Prometheus' text format.
std::string ResourceMetricsText(const StatsSample& sample);

// The body of /stats/summary, which is a Summary of the kubelet's stats/v1alpha1.
std::string SummaryJson(const StatsSample& sample);

}  // namespace mooring::kubelet
