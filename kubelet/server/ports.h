#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "base/log/log.h"
#include "kubelet/server/client_ca.h"
#include "kubelet/server/routes.h"
#include "kubelet/server/served_node.h"
#include "mooring/options.h"

namespace mooring::kubelet {

// The secure port, the healthz port and the read-only port. Make and destroy it off the loop, while
// the loop runs and before the node is destroyed. Destroying it closes every connection, which
// tells the embedder's handlers to return; ServedNode::hooks owns their threads.
class Ports {
 public:
  // Checks the TLS settings, and reads the client CA file into `client_ca`.
  static absl::Status Check(const Options& options, ClientCa& client_ca);
  // Binds the ports that `options` asks for, and reads no file. Clients wait until Serve. Each port
  // has a thread of its own, unless `shared_thread` names a loop for all of them.
  static absl::StatusOr<std::unique_ptr<Ports>> Listen(const Options& options,
                                                       std::shared_ptr<ClientCa> client_ca,
                                                       const base::Logger& log,
                                                       base::RealLoop* shared_thread);
  virtual ~Ports() = default;

  virtual bool any() const = 0;
  // The number of the secure port, or 0 if there is none.
  virtual int port() const = 0;
  // Call it once, on the loop.
  virtual void Serve(const ServedNode& node, EmbedderRoutes routes) = 0;
};

}  // namespace mooring::kubelet
