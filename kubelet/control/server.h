#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "base/event/handle.h"
#include "kubelet/control/reporters.h"
#include "kubelet/control/socket.h"
#include "kubelet/core/gateway.h"
#include "kubelet/core/member.h"
#include "kubelet/pods/pod_source.h"

namespace mooring::kubelet::control {

// Listens for the control API. gRPC, with its threads and wake-ups, starts with the first client.
// Destroy it off the loop, after the handle and before the Member.
class Server {
 public:
  Server(Gateway& gateway, PodSource& pods) : gateway_(gateway), pods_(pods) {}
  ~Server();

  // On the loop. If the socket cannot be made, the node carries on and says so.
  base::Handle Begin(Member& member);

 private:
  void Open(Member& member);
  void Accept(const base::Env& env, const std::string& directory);

  Gateway& gateway_;
  PodSource& pods_;
  std::unique_ptr<Reporters> reporters_;
  base::Handle opening_;
  Listener listener_;
  std::atomic<bool> closing_ = false;
  std::thread acceptor_;
};

}  // namespace mooring::kubelet::control
