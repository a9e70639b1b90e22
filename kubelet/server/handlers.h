#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "base/event/real_loop.h"
#include "base/log/log.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/pods/pod_source.h"
#include "kubelet/server/access.h"
#include "kubelet/server/client_ca.h"
#include "kubelet/server/node_metrics.h"
#include "kubelet/server/routes.h"
#include "kubelet/server/served_node.h"
#include "mooring/http.h"

namespace mooring::kubelet {

// Answers the requests of all three ports.
class Handlers {
 public:
  // On the loop. The references outlive it.
  Handlers(const ServedNode& node, const ClientCa& client_ca, EmbedderRoutes routes);
  // On the loop, before it is destroyed. Requests that wait, and later ones, get an error.
  void Stop();

  // On the servers' threads.
  void ServeSecure(HttpExchange& exchange, const std::vector<std::string>& peer);
  void ServeReadOnly(HttpExchange& exchange);
  void ServeLiveness(HttpExchange& exchange);

 private:
  absl::StatusOr<std::string> CallApi(kube::Request request);
  // Answers the request itself unless the client may go on.
  std::optional<Caller> Admit(HttpExchange& exchange, const std::vector<std::string>& peer,
                              const Route& route);
  void Dispatch(HttpExchange& exchange, const Route& route, bool debugging);
  void Health(HttpExchange& exchange, bool needs_heartbeat);
  void Metrics(HttpExchange& exchange);
  void Pods(HttpExchange& exchange);

  const Options& options_;
  const base::Logger log_;
  const EmbedderRoutes routes_;
  std::vector<std::string> extra_prefixes_;
  Gateway gateway_;
  Access access_;
  std::atomic<bool> reviews_failing_ = false;
  // Used on the loop.
  const ServedNode node_;
  std::optional<NodeMetrics> metrics_;
};

}  // namespace mooring::kubelet
