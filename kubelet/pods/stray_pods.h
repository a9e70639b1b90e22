#pragma once

#include <string>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "kube/client/client.h"
#include "nodestatus/presence.h"

namespace mooring::kubelet {

// Logs one warning, after the first report, if pods are bound to a node that does not run pods.
base::Handle WarnOfStrayPods(base::Env& env, kube::Client& client, nodestatus::Presence& presence,
                             std::string node_name);

}  // namespace mooring::kubelet
