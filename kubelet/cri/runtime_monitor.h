#pragma once

#include "base/event/handle.h"
#include "kubelet/core/member.h"

namespace mooring::kubelet {

// Keeps the Node's Ready, runtime version, handlers and images in step with the CRI runtime that
// the member's options name, and hands that runtime the pod CIDRs. The member outlives the handle.
base::Handle MonitorRuntime(Member& member);

}  // namespace mooring::kubelet
