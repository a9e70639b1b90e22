#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/event/real_loop.h"
#include "base/thread/hook_runner.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/running_agent.h"
#include "mooring/pod_services.h"

namespace mooring::kubelet {

// An Agent's PodServices. Each call crosses the gateway to a component of the RunningAgent.
class AgentPods final : public PodServices {
 public:
  // All three outlive it.
  AgentPods(base::RealLoop& loop, Gateway& gateway, base::HookRunner& hook_runner);

  // Called on the loop, in the turn that opens the gateway.
  void Connect(RunningAgent& running) { running_ = &running; }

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
  [[maybe_unused]] base::RealLoop& loop_;
  Gateway& gateway_;
  [[maybe_unused]] base::HookRunner& hook_runner_;
  RunningAgent* running_ = nullptr;  // It is used on the loop, and only while the gateway is open.
};

}  // namespace mooring::kubelet
