#pragma once

#include <functional>
#include <string>

#include "base/env/env.h"
#include "base/event/real_loop.h"
#include "certmgr/rotation/keeper.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/pods/pod_source.h"
#include "mooring/status.h"
#include "nodestatus/presence.h"

namespace mooring::kubelet::control {

// What the control API uses of its node. All of it outlives the server. Other threads reach the
// node's components only through `gateway`.
struct ControlledNode {
  base::RealLoop& loop;
  Gateway& gateway;
  std::string root_dir;
  base::Env& env;
  nodestatus::Presence& presence;
  certmgr::Keeper& client_keeper;
  certmgr::Keeper* serving_keeper;  // Null if the node has no use for a serving certificate.
  PodSource& pods;
  std::function<AgentStatus()> status;
  Gateway::Subscribe subscribe;  // Its callback is called whenever the status may have changed.
};

}  // namespace mooring::kubelet::control
