#pragma once

#include <functional>
#include <string>

#include "base/event/handle.h"
#include "kubelet/control/calls.h"
#include "kubelet/control/controlled_node.h"
#include "kubelet/control/messages.h"
#include "kubelet/control/reporters.h"
#include "kubelet/grpc/grpc_session.h"

namespace mooring::kubelet::control {

// The methods of proto/control.proto. It must outlive its calls. Used on the loop.
class Service {
 public:
  // The most calls that may be open without a time limit. It is below the limit on connections, so
  // that there is always room for `mooring status`.
  static constexpr int kMaxLongCalls = 200;

  // Adds its methods to `methods`.
  Service(const ControlledNode& node, Reporters& reporters, Methods& methods);
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

 private:
  base::Handle GetVersion(const v1::GetVersionRequest& request, GrpcCall& call);
  base::Handle GetStatus(const v1::GetStatusRequest& request, GrpcCall& call);
  base::Handle WatchStatus(const v1::WatchStatusRequest& request, GrpcCall& call);
  base::Handle Report(const v1::ReportRequest& request, GrpcCall& call);
  base::Handle ListPods(const v1::ListPodsRequest& request, GrpcCall& call);
  base::Handle WatchServingCertificate(const v1::WatchServingCertificateRequest& request,
                                       GrpcCall& call);
  base::Handle Rotate(const v1::RotateRequest& request, GrpcCall& call);

  v1::Status CurrentStatus() const;
  // Sends the serialised message that `view` returns whenever it changes, unless it is still empty.
  base::Handle Watch(GrpcCall& call, std::function<std::string()> view);

  const ControlledNode& node_;
  Reporters& reporters_;
  const Methods& methods_;
  CallLimit long_calls_{kMaxLongCalls, "watches and rotations"};
};

}  // namespace mooring::kubelet::control
