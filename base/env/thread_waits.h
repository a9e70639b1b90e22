#pragma once

#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/real_loop.h"
#include "base/thread/hook_runner.h"

namespace mooring::base {

// Shows a wait for each hook that does not return, and for as long as a hook or off-loop work is
// held up because no thread can be started. It also keeps trying to start the hooks' threads. Used
// on the loop. The references outlive the handle.
Handle ReportThreadTrouble(Env& env, RealLoop& loop, HookRunner& hooks);

}  // namespace mooring::base
