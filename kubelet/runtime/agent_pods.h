#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/thread/hook_runner.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/runtime/pod_host.h"
#include "mooring/pod_services.h"

namespace mooring::kubelet {

// The PodServices of an Agent or a FakeAgent. Each call crosses the gateway to the PodHost.
class AgentPods final : public PodServices {
 public:
  // Both outlive it.
  AgentPods(Gateway& gateway, base::HookRunner& hook_runner);
  ~AgentPods() override;

  // Called on the loop, in the turn that opens the gateway.
  void Connect(PodHost& pods) { pods_ = &pods; }

  absl::Status ReportStatus(const Pod& pod, const std::string& status_json) override;
  absl::Status Finish(const Pod& pod) override;
  absl::Status RecordEvent(const Pod& pod, const PodEvent& event) override;

  absl::StatusOr<ResolvedContainer> ResolveContainer(const Pod& pod, const std::string& container,
                                                     const ResolveOptions& options) override;
  absl::StatusOr<VolumeFiles> ReadVolume(const Pod& pod, const std::string& volume,
                                         const ResolveOptions& options) override;
  absl::StatusOr<std::unique_ptr<Subscription>> WatchVolume(
      const Pod& pod, const std::string& volume,
      std::function<void(const absl::StatusOr<VolumeFiles>&)> changed) override;
  absl::StatusOr<std::unique_ptr<Subscription>> Watch(
      const WatchRequest& request, std::function<void(const WatchEvent&)> changed) override;

 private:
  class ActiveSubscription;
  struct Link;
  // Queues a call of a subscription's callback. It replaces a queued call with the same key, and
  // takes its place in the queue unless `last` is set.
  using Deliver =
      std::function<void(const std::string& key, bool last, std::function<void()> call)>;

  // `start` runs on the loop. The subscription keeps `callback` alive.
  absl::StatusOr<std::unique_ptr<Subscription>> Subscribe(
      const std::shared_ptr<void>& callback,
      const std::function<absl::StatusOr<base::Handle>(Deliver)>& start);

  Gateway& gateway_;
  base::HookRunner& hook_runner_;
  const std::shared_ptr<Link> link_;
  // These are used on the loop, and only while the gateway is open.
  PodHost* pods_ = nullptr;
  base::HookQueue* queue_ = nullptr;  // It is made for the first subscription.
  uint64_t subscriptions_made_ = 0;
};

}  // namespace mooring::kubelet
