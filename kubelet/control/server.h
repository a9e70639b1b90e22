#pragma once

#include "base/event/handle.h"
#include "kubelet/control/controlled_node.h"
#include "mooring/streams.h"

namespace mooring::kubelet::control {

// Serves the control API until the handle is destroyed. Both happen on the loop, and so do all
// calls. If the socket cannot be made, the node carries on and shows a wait. If the socket or a
// saved report is deleted, it is put back.
//
// It sets each handler that `handlers` lacks to one that passes the request on to the runtime that
// is connected. Those handlers may outlive the handle.
base::Handle Serve(ControlledNode node, StreamHandlers& handlers);

}  // namespace mooring::kubelet::control
