#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/env/watchdog.h"
#include "base/event/handle.h"
#include "base/event/real_loop.h"
#include "base/event/waker.h"
#include "kubelet/grpc/grpc_socket.h"
#include "nodestatus/presence.h"
#include "proto/csi.pb.h"

namespace mooring::kubelet {

// Registers the plugin behind one socket, in three calls: GetInfo for its name and versions,
// NodeGetInfo for the driver's details, and NotifyRegistrationStatus to tell it the result. If a
// call fails or the driver is refused, the sequence starts again after a delay. A wait shows as
// soon as the driver is refused, or when the sequence has not ended within 15 s.
class Registration {
 public:
  // Neither callback may destroy the registration.
  struct Callbacks {
    // Publishes the driver, or says why not.
    std::function<absl::Status(const nodestatus::CsiDriver&)> publish;
    // The socket has no driver, for now.
    std::function<void()> failed;
  };

  Registration(base::Env& env, base::RealLoop& loop, std::string socket, Callbacks callbacks);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;

 private:
  void GetInfo();
  void OnInfo(const absl::StatusOr<csi::PluginInfo>& info);
  absl::Status Publish(const std::string& name, const csi::NodeGetInfoResponse& node);
  // Tells the plugin the result, and starts again later unless the result is final.
  void Notify(const absl::Status& result, bool final);
  void Fail(const absl::Status& status);
  void Retry();

  base::Env& env_;
  base::RealLoop& loop_;
  const std::string path_;
  const Callbacks callbacks_;
  GrpcSocket socket_;
  const base::MonoTime start_;
  base::Backoff backoff_{absl::Milliseconds(50), absl::Seconds(10)};
  base::Watchdog watchdog_;
  base::Handle step_;
};

}  // namespace mooring::kubelet
