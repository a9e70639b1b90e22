#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "mooring/http.h"

namespace mooring::kubelet {

// The embedder's handlers, as Hooks describes them.
struct EmbedderRoutes {
  HttpHandler container_logs;
  HttpHandler exec;
  HttpHandler attach;
  HttpHandler port_forward;
  std::map<std::string, HttpHandler> extra;
};

enum class Endpoint {
  kNone,
  kHealthz,
  kMetrics,
  kConfigz,
  kPods,
  kContainerLogs,
  kExec,
  kAttach,
  kPortForward,
  kExtra,
  kResourceMetrics,
  kSummary
};

struct Route {
  Endpoint endpoint = Endpoint::kNone;
  std::string prefix;  // For kExtra, the key in EmbedderRoutes::extra.
  // The client needs this verb on one of these subresources of the Node. There is no verb if the
  // endpoint does not take the method.
  absl::string_view verb;
  std::vector<absl::string_view> subresources;
};

// Finds the route for a decoded path. The built-in routes come first, then the longest of
// `extra_prefixes` that matches whole segments. The exceptions are /metrics/resource and
// /stats/summary, which come last. It is safe on any input.
Route ParseRoute(absl::string_view method, absl::string_view path,
                 const std::vector<std::string>& extra_prefixes = {});

}  // namespace mooring::kubelet
