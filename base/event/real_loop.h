#pragma once

#include <functional>
#include <memory>

#include "base/event/loop.h"

namespace mooring::base {

// The production loop, on a thread of its own. Destroy it from another thread, after all that uses
// it: that drops what is queued, and does not wait for off-loop work that hangs.
class RealLoop : public Loop {
 public:
  static std::unique_ptr<RealLoop> Start();

  // Runs `task` on the loop and waits for it. From the loop's own thread it just calls it.
  virtual void Run(const std::function<void()>& task) = 0;
};

}  // namespace mooring::base
