#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/thread/hook_runner.h"
#include "mooring/http.h"
#include "mooring/streams.h"

namespace mooring::kubelet::streams {

// The handlers of the four routes that kubectl uses.
struct Routes {
  HttpHandler container_logs;
  HttpHandler exec;
  HttpHandler attach;
  HttpHandler port_forward;
};

// Returns a handler for every route: the one in `raw` if that is set, or else one that speaks
// kubectl's protocols for the one in `typed`, or else one that says that there is none. An
// `idle_timeout` of zero means no limit. `runner` gives the handlers their threads, and must
// outlive every call.
Routes MakeRoutes(Routes raw, StreamHandlers typed, absl::Duration idle_timeout,
                  base::HookRunner& runner);

// The error of a command, such as "exec", for which there is no handler.
absl::Status Unsupported(absl::string_view command);

// The entry in status.declaredFeatures that makes an API server pass WebSockets on to the node,
// where it would otherwise translate them to SPDY.
inline constexpr char kWebSocketFeature[] = "ExtendWebSocketsToKubelet";

// Whether the node may declare it. A raw handler may know only SPDY.
inline bool ServesWebSockets(const Routes& raw, const StreamHandlers& typed) {
  return !raw.exec && !raw.attach && !raw.port_forward &&
         (typed.exec || typed.attach || typed.port_forward);
}

}  // namespace mooring::kubelet::streams
