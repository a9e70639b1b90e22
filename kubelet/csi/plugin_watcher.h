#pragma once

#include <string>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/real_loop.h"
#include "nodestatus/presence.h"

namespace mooring::kubelet {

// Registers the CSI drivers whose sockets are in `root_dir`/plugins_registry, and withdraws those
// whose sockets disappear. The references outlive the handle.
base::Handle WatchCsiPlugins(base::Env& env, base::RealLoop& loop, nodestatus::Presence& presence,
                             const std::string& root_dir);

}  // namespace mooring::kubelet
