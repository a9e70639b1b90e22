#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "kubelet/grpc/grpc_socket.h"
#include "nodestatus/presence.h"
#include "proto/csi.pb.h"

namespace mooring::kubelet {

// The registration protocol with the plugin behind one socket, tried until it succeeds. While it
// fails, env.waits says why.
class Registration {
 public:
  // Neither may destroy the registration.
  struct Callbacks {
    // Publishes the driver, or says why not.
    std::function<absl::Status(const nodestatus::CsiDriver&)> offer;
    // The socket has no driver, for now.
    std::function<void()> failed;
  };

  Registration(base::Env& env, std::string socket, Callbacks callbacks);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

 private:
  void AskInfo();
  void OnInfo(const absl::StatusOr<csi::PluginInfo>& info);
  absl::Status Offer(const std::string& name, const csi::NodeGetInfoResponse& node);
  // Tells the plugin the verdict, and starts again later unless that is final.
  void Notify(const absl::Status& verdict, bool final);
  void Fail(const absl::Status& status);
  void Retry();

  base::Env& env_;
  const std::string path_;
  const std::string part_;
  const Callbacks callbacks_;
  GrpcSocket socket_;
  const base::MonoTime start_;
  base::Backoff backoff_{absl::Milliseconds(50), absl::Seconds(10)};
  base::Handle step_;
};

}  // namespace mooring::kubelet
