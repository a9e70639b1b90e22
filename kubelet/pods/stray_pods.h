#pragma once

#include "base/event/handle.h"
#include "kubelet/core/member.h"

namespace mooring::kubelet {

// For a node that runs no pods: warns once, after the first report, if some are bound to it.
base::Handle WarnOfStrayPods(Member& member);

}  // namespace mooring::kubelet
