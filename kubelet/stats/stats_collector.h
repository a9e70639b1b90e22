#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "kubelet/stats/cpu_rates.h"
#include "kubelet/stats/pod_stats_source.h"
#include "mooring/options.h"

namespace mooring::kubelet {

enum class StatsPage { kResourceMetrics, kSummary, kCpuAndMemorySummary };

// Makes the pages of /metrics/resource and /stats/summary. It reads the machine and writes the page
// off the loop, and does nothing between scrapes. Used on the loop.
class StatsCollector {
 public:
  using Done = std::function<void(std::shared_ptr<const std::string>)>;

  // The references outlive it.
  StatsCollector(base::Env& env, const Options& options, PodStatsSource& pods);
  StatsCollector(const StatsCollector&) = delete;
  StatsCollector& operator=(const StatsCollector&) = delete;
  ~StatsCollector();

  // Calls `done` once, and never inside the call. The page has whatever could be read within
  // PodStatsSource::kTimeout. Those who ask while it is being made share it.
  base::Handle Get(StatsPage page, Done done);

 private:
  class Scraper;

  void LogFailure(const absl::Status& error);

  base::Env& env_;
  const Options& options_;
  PodStatsSource& pods_;
  CpuRates rates_;
  std::optional<base::MonoTime> last_warning_;
  std::map<StatsPage, std::unique_ptr<Scraper>> scrapers_;
};

}  // namespace mooring::kubelet
