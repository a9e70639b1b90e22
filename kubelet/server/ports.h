#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "base/event/real_loop.h"
#include "base/log/log.h"
#include "kubelet/pods/pod_source.h"
#include "kubelet/server/routes.h"
#include "kubelet/server/served_node.h"
#include "mooring/options.h"

namespace mooring::kubelet {

// The secure port, the healthz port and the read-only port. Make and destroy it off the loop, while
// the loop runs and before the node is destroyed. Destroying it waits for the handlers.
class Ports {
 public:
  // Whether the client CA file and the TLS settings will do.
  static absl::Status Check(const Options& options);
  // Binds the ports that `options` asks for. Clients wait for Serve.
  static absl::StatusOr<std::unique_ptr<Ports>> Listen(const Options& options,
                                                       const base::Logger& log);
  virtual ~Ports() = default;

  // The secure port as bound; 0 if there is none.
  virtual int port() const = 0;
  // On the loop, once.
  virtual void Serve(const ServedNode& node, EmbedderRoutes routes) = 0;
};

}  // namespace mooring::kubelet
