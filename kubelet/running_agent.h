#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/real_loop.h"
#include "base/fs/locked_directory.h"
#include "base/thread/hook_runner.h"
#include "kubelet/core/member.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/group.h"
#include "kubelet/health_check.h"
#include "kubelet/runtime/pod_host.h"
#include "kubelet/server/ports.h"
#include "kubelet/stats/pod_stats_source.h"
#include "mooring/agent.h"

namespace mooring::kubelet {

// Everything that an Agent holds between Start and Stop: a Member, and the ports, sockets and
// subscriptions around it. Make and destroy it off the loop. The destructor does not wait for
// hooks or route handlers, whose tasks never refer to it.
class RunningAgent {
 public:
  // All of these outlive it.
  struct Wiring {
    Group& group;
    Gateway& gateway;
    const Options& options;
    const NodeConfig& config;
    const std::shared_ptr<ClientCa>& client_ca;
    const Hooks& hooks;
    base::HookRunner& hook_runner;
  };

  // Binds the ports and locks the certificate directory. Nothing runs yet.
  static absl::StatusOr<std::unique_ptr<RunningAgent>> Open(Wiring wiring);
  ~RunningAgent();

  // These are called on the loop, Begin first.
  void Begin(std::function<void()> node_deleted);
  Member& member() { return *member_; }
  PodHost& pods() { return *pods_; }
  void AddHealthCheck(HealthCheck check);

 private:
  explicit RunningAgent(Wiring wiring);
  void ConnectHooks();
  void ServePorts(const StreamHandlers& stream_handlers);

  const Wiring wiring_;
  base::RealLoop& loop_ = wiring_.group.loop();
  std::optional<base::LockedDirectory> cert_dir_;  // Unset if the group supplies the files.
  std::unique_ptr<Ports> ports_;

  // These are made, used and destroyed on the loop.
  std::unique_ptr<base::Env> env_;
  std::unique_ptr<Member> member_;
  std::unique_ptr<PodHost> pods_;
  PodStatsSource pod_stats_{loop_};
  std::vector<base::Handle> work_;
};

}  // namespace mooring::kubelet
