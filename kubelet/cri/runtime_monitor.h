#pragma once

#include <functional>
#include <string>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/real_loop.h"
#include "kube/informer/node_informer.h"
#include "mooring/facts.h"

namespace mooring::kubelet {

struct RuntimeEndpoints {
  std::string runtime;
  std::string image_service;  // Empty if the runtime also serves the images.
};

// Polls a CRI runtime, and calls `publish` with its readiness, version, handlers and images
// whenever they change. It also gives the runtime the Node's pod CIDRs. The references outlive the
// handle.
base::Handle MonitorRuntime(base::Env& env, base::RealLoop& loop, kube::NodeInformer& informer,
                            const RuntimeEndpoints& endpoints, std::function<void(Facts)> publish);

}  // namespace mooring::kubelet
