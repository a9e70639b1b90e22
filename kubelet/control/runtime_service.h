#pragma once

#include <functional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "kubelet/control/calls.h"
#include "kubelet/control/controlled_node.h"
#include "kubelet/control/reporters.h"
#include "kubelet/control/runtime_messages.h"
#include "kubelet/control/stream_broker.h"
#include "kubelet/grpc/grpc_session.h"

namespace mooring::kubelet::control {

// The methods of proto/runtime.proto. It must outlive its calls. Used on the loop.
class RuntimeService {
 public:
  // The most calls of Watch and WatchVolume that may be open.
  static constexpr int kMaxWatches = 4096;

  RuntimeService(const ControlledNode& node, Reporters& reporters, Methods& methods);
  RuntimeService(const RuntimeService&) = delete;
  RuntimeService& operator=(const RuntimeService&) = delete;

  StreamBroker& broker() { return broker_; }

 private:
  struct Connected;

  base::Handle Connect(const v1::ConnectRequest& request, GrpcCall& call);
  base::Handle ReportPodStatus(const v1::ReportPodStatusRequest& request, GrpcCall& call);
  base::Handle FinishPod(const v1::FinishPodRequest& request, GrpcCall& call);
  base::Handle RecordPodEvent(const v1::RecordPodEventRequest& request, GrpcCall& call);
  base::Handle ResolveContainer(const v1::ResolveContainerRequest& request, GrpcCall& call);
  base::Handle ReadVolume(const v1::VolumeRequest& request, GrpcCall& call);
  base::Handle WatchVolume(const v1::VolumeRequest& request, GrpcCall& call);
  base::Handle Watch(const v1::WatchRequest& request, GrpcCall& call);
  base::Handle ReportPodStats(const v1::ReportPodStatsRequest& request, GrpcCall& call);

  absl::Status Offer(const v1::StreamRequest& request);
  // Returns the pod with its JSON, or ends the call and returns null.
  const Pod* FindPod(const v1::PodId& id, GrpcCall& call);
  // Runs a watch that writes to an outbox, within the limit on watches.
  base::Handle KeepWatching(GrpcCall& call,
                            const std::function<absl::StatusOr<base::Handle>(Outbox&)>& start);

  const ControlledNode& node_;
  Reporters& reporters_;
  CallLimit watches_{kMaxWatches, "watches"};
  Connected* connected_ = nullptr;  // Its call owns it.
  base::Signal<const PodSample&> stats_;
  StreamBroker broker_;
};

}  // namespace mooring::kubelet::control
