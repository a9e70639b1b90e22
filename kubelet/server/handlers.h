#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/env/watchdog.h"
#include "base/event/handle.h"
#include "base/http/http_server.h"
#include "kubelet/server/access.h"
#include "kubelet/server/node_metrics.h"
#include "kubelet/server/routes.h"
#include "kubelet/server/served_node.h"
#include "kubelet/stats/stats_collector.h"
#include "mooring/http.h"

namespace mooring::kubelet {

enum class PortKind { kSecure, kReadOnly, kHealthz };

// Answers the requests of all three ports. A request to the secure port is routed, authenticated,
// authorised and then answered; the plain ports skip the middle two steps. All of that happens on
// the loop without blocking, and only an embedder's handler gets a thread.
class Handlers {
 public:
  using Request = std::shared_ptr<base::PendingRequest>;

  Handlers(const ServedNode& node, EmbedderRoutes routes);
  Handlers(const Handlers&) = delete;
  Handlers& operator=(const Handlers&) = delete;

  // `certificate` is as in Credentials.
  void Serve(PortKind port, Request request,
             std::optional<absl::StatusOr<base::Names>> certificate);
  // Stops working on a request whose client has gone, if it is still unanswered.
  void Abandon(const std::weak_ptr<base::PendingRequest>& request);

 private:
  void Authorize(const Request& request, const Route& route, const Caller& caller);
  void RefuseAccess(const Request& request, const absl::Status& error);
  void Dispatch(PortKind port, const Request& request, const Route& route);
  void ServeHealth(PortKind port, base::PendingRequest& request) const;
  void ServePods(const Request& request);
  void ServeStats(const Request& request, StatsPage page, absl::string_view content_type);
  void RunEmbedderHandler(const Request& request, const HttpHandler& handler, bool enabled);
  // Shows PortNotServing from a failure to start a thread until one can be started again.
  void NoteThreadStart(const absl::Status& status);

  const ServedNode node_;
  // Handlers that are still running share it.
  const std::shared_ptr<const EmbedderRoutes> routes_;
  std::vector<std::string> extra_prefixes_;
  Access access_;
  NodeMetrics metrics_;
  StatsCollector stats_;
  base::Watchdog threads_;
  base::Handle thread_retry_;
  // The step that each unanswered request is waiting for.
  std::map<Request, base::Handle> steps_;
};

}  // namespace mooring::kubelet
