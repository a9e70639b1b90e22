#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/real_loop.h"
#include "base/thread/callback_thread.h"
#include "base/util/descriptor.h"
#include "kubelet/core/member.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/health_check.h"
#include "kubelet/observers.h"
#include "kubelet/pods/pod_source.h"
#include "kubelet/server/ports.h"
#include "mooring/agent.h"

namespace mooring::kubelet {

// All that an Agent holds between Start and Stop: a Member, and the ports, sockets and threads
// around it. Make and destroy it off the loop.
class RunningAgent {
 public:
  // All of these outlive it.
  struct Wiring {
    base::RealLoop& loop;
    Gateway& gateway;
    const Options& options;
    const NodeConfig& config;
    const Hooks& hooks;
    const base::Logger& log;
  };

  // Takes the ports and directories. Nothing runs yet.
  static absl::StatusOr<std::unique_ptr<RunningAgent>> Open(Wiring wiring);
  ~RunningAgent();

  // On the loop.
  Member& Begin(std::function<void()> node_deleted);
  void AddHealthCheck(HealthCheck check);

 private:
  explicit RunningAgent(Wiring wiring);

  const Wiring wiring_;
  base::Descriptor cert_dir_lock_;
  Observers observers_;
  std::vector<std::unique_ptr<base::CallbackThread>> check_threads_;
  std::unique_ptr<Ports> ports_;

  // These live and die on the loop.
  std::unique_ptr<base::Env> env_;
  std::unique_ptr<kube::Transport> transport_;
  std::unique_ptr<Member> member_;
  std::unique_ptr<PodSource> pods_;
  std::vector<base::Handle> work_;
};

}  // namespace mooring::kubelet
