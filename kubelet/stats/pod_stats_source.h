#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/thread/hook_runner.h"
#include "mooring/pod_stats.h"

namespace mooring::kubelet {

// What the pods used at one moment.
struct PodSample {
  std::vector<PodStats> pods;
  absl::Time time;  // When they were measured, by this machine's clock. Rates depend on it.
};

// Where /metrics/resource and /stats/summary get the pods' figures. Used on the loop.
class PodStatsSource {
 public:
  using Done = std::function<void(absl::StatusOr<PodSample>)>;
  // Calls `done` on the loop at most once, which may be before it returns. Destroying the handle
  // withdraws the question. The source sets the time limit and checks the figures.
  using Provider = std::function<base::Handle(Done done)>;

  // metrics-server gives a node 10 s, and must still get the node's own figures in that time.
  static constexpr absl::Duration kTimeout = absl::Seconds(3);

  explicit PodStatsSource(base::Loop& loop) : loop_(loop) {}
  PodStatsSource(const PodStatsSource&) = delete;
  PodStatsSource& operator=(const PodStatsSource&) = delete;

  // Makes `provider` the one that is asked. Once the handle is destroyed, the one before it is
  // asked again. The handle of a question that is still open may be destroyed later than that.
  base::Handle Provide(Provider provider);

  // Answers within kTimeout, and never inside the call. With no provider there are no pods. An
  // error is the provider's, or names a figure that cannot be right.
  base::Handle Get(Done done);

 private:
  base::Loop& loop_;
  const std::shared_ptr<std::list<Provider>> providers_ = std::make_shared<std::list<Provider>>();
};

// A provider that calls Hooks::pod_stats on `queue`. Questions that arrive while the hook is busy
// share its next call. The hook and the loop must outlive the queue.
PodStatsSource::Provider ProviderFromHook(
    base::Loop& loop, const std::function<absl::StatusOr<std::vector<PodStats>>()>& hook,
    base::HookQueue& queue);

}  // namespace mooring::kubelet
