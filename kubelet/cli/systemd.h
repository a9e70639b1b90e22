#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"

// The service manager's notification protocol, from sd_notify(3) and sd_watchdog_enabled(3).
namespace mooring::cli {

// Does nothing outside a Type=notify service.
void NotifySystemd(const std::string& state);

// Returns how often to notify: every 10 s, or twice in the watchdog's period if that is more often.
// It is unset outside a Type=notify service.
std::optional<absl::Duration> SystemdInterval();

}  // namespace mooring::cli
