#pragma once

#include <memory>

#include "base/env/env.h"
#include "base/util/descriptor.h"
#include "kubelet/control/controlled_node.h"
#include "kubelet/control/reporters.h"

namespace mooring::kubelet::control {

// The gRPC server behind the control API. Destroying it ends every call, off the loop.
class Service {
 public:
  // `reporters` is reached only through the gateway.
  struct Wiring {
    const ControlledNode& node;
    Reporters& reporters;
    std::string directory;
  };

  static std::unique_ptr<Service> Start(Wiring wiring);
  virtual ~Service() = default;

  virtual void Adopt(base::Descriptor connection) = 0;
};

}  // namespace mooring::kubelet::control
