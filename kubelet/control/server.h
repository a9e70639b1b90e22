#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <utility>

#include "base/event/handle.h"
#include "kubelet/control/controlled_node.h"
#include "kubelet/control/reporters.h"
#include "kubelet/control/socket.h"

namespace mooring::kubelet::control {

// Listens for the control API. gRPC, with its threads and wake-ups, starts with the first client.
// Destroy it off the loop, after the handle and before the node.
class Server {
 public:
  explicit Server(ControlledNode node) : node_(std::move(node)) {}
  ~Server();

  // On the loop. If the socket cannot be made, the node carries on and says so.
  base::Handle Begin();

 private:
  void Open();
  void Accept();

  const ControlledNode node_;
  std::unique_ptr<Reporters> reporters_;
  base::Handle opening_;
  Listener listener_;
  std::atomic<bool> closing_ = false;
  std::thread acceptor_;
};

}  // namespace mooring::kubelet::control
