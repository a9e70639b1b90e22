#include "kubelet/agent_pods.h"

#include <utility>

#include "base/thread/no_throw.h"
#include "base/util/try.h"

namespace mooring::kubelet {

AgentPods::AgentPods(base::RealLoop& loop, Gateway& gateway, base::HookRunner& hook_runner)
    : loop_(loop), gateway_(gateway), hook_runner_(hook_runner) {}

absl::Status AgentPods::ReportStatus(const Pod& pod, const std::string& status_json) {
  return base::NoThrow([&] {
    return gateway_.Await({}, [&](Gateway::Finish done) {
      return running_->pod_manager().ReportStatus(pod, status_json, std::move(done));
    });
  });
}

absl::Status AgentPods::Finish(const Pod& pod) {
  return base::NoThrow([&] {
    return gateway_.Await({}, [&](Gateway::Finish done) {
      return running_->pod_manager().Finish(pod, std::move(done));
    });
  });
}

absl::Status AgentPods::RecordEvent(const Pod& pod, const PodEvent& event) {
  return base::NoThrow([&] {
    absl::Status status;
    MOORING_TRY(gateway_.Run([&] { status = running_->pod_manager().RecordEvent(pod, event); }));
    return status;
  });
}

absl::StatusOr<ResolvedContainer> AgentPods::ResolveContainer(const Pod&, const std::string&,
                                                              const ResolveOptions&) {
  return absl::UnimplementedError("ResolveContainer");
}

absl::StatusOr<VolumeFiles> AgentPods::ReadVolume(const Pod&, const std::string&,
                                                  const ResolveOptions&) {
  return absl::UnimplementedError("ReadVolume");
}

absl::StatusOr<std::unique_ptr<Subscription>> AgentPods::WatchVolume(
    const Pod&, const std::string&, std::function<void(const absl::StatusOr<VolumeFiles>&)>) {
  return absl::UnimplementedError("WatchVolume");
}

absl::StatusOr<std::unique_ptr<Subscription>> AgentPods::Watch(
    const WatchRequest&, std::function<void(const WatchEvent&)>) {
  return absl::UnimplementedError("Watch");
}

}  // namespace mooring::kubelet
