#pragma once

#include <functional>
#include <string>

#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/real_loop.h"
#include "certmgr/rotation/keeper.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/runtime/pod_host.h"
#include "kubelet/stats/pod_stats_source.h"
#include "mooring/status.h"
#include "nodestatus/presence.h"

namespace mooring::kubelet::control {

// What the control API uses of its node. All of it lives on the loop, and outlives the server.
struct ControlledNode {
  base::RealLoop& loop;
  std::string root_dir;
  absl::Duration lease_duration;
  base::Env& env;
  nodestatus::Presence& presence;
  certmgr::Keeper& client_keeper;
  certmgr::Keeper* serving_keeper;  // Null if the node has no use for a serving certificate.
  PodHost& pods;
  std::function<AgentStatus()> status;
  // `changed` is called whenever the status may have changed.
  std::function<base::Handle(std::function<void()> changed)> subscribe;
  PodStatsSource& pod_stats;
  Gateway& gateway;  // It closes in the turn that destroys the server, and outlives every handler.
  bool accept_pods = false;
};

}  // namespace mooring::kubelet::control
