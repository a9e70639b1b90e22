#pragma once

#include <map>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "kubelet/stats/pod_stats_source.h"
#include "mooring/pod_stats.h"

namespace mooring::kubelet {

// Works out the summary's usageNanoCores from one scrape to the next, since nothing is measured in
// between. A rate is the CPU time used in a second. There is none without a recent earlier reading.
class CpuRates {
 public:
  // Readings that are closer together than this keep the last rate, which is less noisy.
  static constexpr absl::Duration kShortestWindow = absl::Seconds(1);
  // An average over more than this would say little about the present.
  static constexpr absl::Duration kLongestWindow = absl::Minutes(10);

  void ObserveNode(absl::Duration cpu_time, absl::Time time) { node_.Observe(cpu_time, time); }
  // Forgets the containers that are not in `sample`.
  void ObservePods(const PodSample& sample);

  std::optional<absl::Duration> OfNode() const { return node_.rate; }
  std::optional<absl::Duration> Of(const PodStats& pod, const ContainerStats& container) const;

 private:
  struct Counter {
    void Observe(absl::Duration new_cpu_time, absl::Time new_time);

    absl::Duration cpu_time;
    absl::Time time = absl::InfinitePast();
    std::optional<absl::Duration> rate;
  };

  Counter node_;
  std::map<std::string, Counter> containers_;
};

}  // namespace mooring::kubelet
