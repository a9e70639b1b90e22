#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/thread/hook_runner.h"
#include "nodestatus/presence.h"

namespace mooring::kubelet {

struct HealthCheck {
  std::string name;
  std::function<absl::Status()> check;
  absl::Duration period;
};

// Runs the check as a hook, and keeps the node from being Ready while it fails or hangs. Used on
// the loop, which must outlive the hooks.
base::Handle RunHealthCheck(base::Loop& loop, nodestatus::Presence& presence,
                            base::HookRunner& hooks, HealthCheck check);

}  // namespace mooring::kubelet
