#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "kube/api/event_recorder.h"
#include "kube/client/client.h"
#include "kube/informer/node_informer.h"
#include "kube/transport/transport.h"
#include "kubelet/config/node_config.h"
#include "mooring/status.h"
#include "nodestatus/machine/host.h"
#include "nodestatus/presence.h"

namespace mooring::kubelet {

class RecoveryWatch;
class ServingCondition;
class WaitEvents;

// All the logic of one node. It has no thread or socket of its own, and reaches the outside world
// only through the interfaces in its Wiring. The Agent and the simulation each run this
// class, and hand its components to whatever needs them. Made, used and destroyed on the loop.
class Member {
 public:
  struct Wiring {
    base::Env& env;
    kube::Transport& transport;
    std::shared_ptr<nodestatus::Host> host;
    const NodeConfig& config;  // Must outlive the Member.
    int port = 0;              // The secure port as bound.
    std::function<void()> node_deleted;
  };

  explicit Member(Wiring wiring);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member();

  base::Env& env() { return env_; }
  kube::Client& client() { return *client_; }
  kube::NodeInformer& informer() { return informer_; }
  kube::EventRecorder& events() { return *events_; }
  nodestatus::Presence& presence() { return *presence_; }
  certmgr::Keeper& client_keeper() { return *client_keeper_; }
  // Null if the node has no use for a serving certificate.
  certmgr::Keeper* serving_keeper() { return serving_keeper_.get(); }

  AgentStatus Status() const;
  // Called when Status() may have changed.
  base::Handle Subscribe(std::function<void()> changed) {
    return changed_.Subscribe(std::move(changed));
  }

 private:
  base::Env& env_;
  const NodeConfig& config_;
  const int port_;
  base::Signal<> changed_;
  std::unique_ptr<kube::Client> client_;
  kube::NodeInformer informer_;
  std::unique_ptr<kube::EventRecorder> events_;
  std::unique_ptr<certmgr::Keeper> client_keeper_;
  std::unique_ptr<certmgr::Keeper> serving_keeper_;
  std::unique_ptr<nodestatus::Presence> presence_;
  std::unique_ptr<ServingCondition> serving_condition_;
  std::unique_ptr<RecoveryWatch> recovery_;
  std::unique_ptr<WaitEvents> wait_events_;
  std::vector<base::Handle> subscriptions_;
};

}  // namespace mooring::kubelet
