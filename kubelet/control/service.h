#pragma once

#include <memory>

#include "base/env/env.h"
#include "base/util/descriptor.h"
#include "kubelet/control/reporters.h"
#include "kubelet/core/gateway.h"
#include "kubelet/pods/pod_source.h"

namespace mooring::kubelet::control {

// The gRPC server behind the control API. Destroying it ends every call, off the loop.
class Service {
 public:
  // `pods` and `reporters` are reached only through the gateway.
  struct Wiring {
    Gateway& gateway;
    PodSource& pods;
    Reporters& reporters;
    const base::Env& env;
    std::string directory;
  };

  static std::unique_ptr<Service> Start(Wiring wiring);
  virtual ~Service() = default;

  virtual void Adopt(base::Descriptor connection) = 0;
};

}  // namespace mooring::kubelet::control
