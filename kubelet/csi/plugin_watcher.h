#pragma once

#include "base/event/handle.h"
#include "kubelet/core/member.h"

namespace mooring::kubelet {

// Registers the CSI drivers whose sockets are in plugins_registry under the member's root
// directory, and withdraws those whose sockets go. The member outlives the handle.
base::Handle WatchCsiPlugins(Member& member);

}  // namespace mooring::kubelet
