#include "kubelet/stats/cpu_rates.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace mooring::kubelet {
namespace {

// Identifies one run of a container. PodStatsSource has escaped any line break in a name.
std::string Key(const PodStats& pod, const ContainerStats& container) {
  return absl::StrCat(pod.namespace_name, "\n", pod.name, "\n", pod.uid, "\n", container.name, "\n",
                      absl::ToUnixNanos(container.started));
}

}  // namespace

void CpuRates::Counter::Observe(absl::Duration new_cpu_time, absl::Time new_time) {
  const absl::Duration window = new_time - time;
  if (absl::AbsDuration(window) < kShortestWindow) return;
  rate.reset();
  if (window > absl::ZeroDuration() && window <= kLongestWindow && new_cpu_time >= cpu_time) {
    rate = (new_cpu_time - cpu_time) / absl::ToDoubleSeconds(window);
  }
  cpu_time = new_cpu_time;
  time = new_time;
}

void CpuRates::ObservePods(const PodSample& sample) {
  std::map<std::string, Counter> earlier = std::exchange(containers_, {});
  for (const PodStats& pod : sample.pods) {
    for (const ContainerStats& container : pod.containers) {
      const std::string key = Key(pod, container);
      containers_.insert(earlier.extract(key));
      containers_[key].Observe(container.cpu_time, sample.time);
    }
  }
}

std::optional<absl::Duration> CpuRates::Of(const PodStats& pod,
                                           const ContainerStats& container) const {
  const auto found = containers_.find(Key(pod, container));
  return found == containers_.end() ? std::nullopt : found->second.rate;
}

}  // namespace mooring::kubelet
