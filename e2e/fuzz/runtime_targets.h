#pragma once

#include "absl/strings/string_view.h"

// The targets for what a runtime uses. Each returns whether its input was accepted.
namespace mooring::fuzz {

// The bytes of a port-forward session in SPDY.
bool Spdy(absl::string_view input);
// The bytes of an exec session in WebSocket frames.
bool WebSocketExec(absl::string_view input);
// A pod's JSON, for the rules on its environment, its volumes and its status.
bool PodRules(absl::string_view input);

}  // namespace mooring::fuzz
