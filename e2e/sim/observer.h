#pragma once

#include <functional>
#include <map>
#include <string>

#include "absl/time/time.h"
#include "base/event/handle.h"
#include "e2e/sim/world.h"

namespace mooring::sim {

// Checks the promise that a node which is not healthy says so. Every second it asks what the node
// is failing at, as the API server and the disk would see it. Once one failure has lasted for
// kSilenceLimit in one process, the node must show a wait.
class Observer {
 public:
  static constexpr absl::Duration kSilenceLimit = absl::Seconds(45);
  // When the cause that a wait names has ended, the repair may take this long with no wait.
  static constexpr absl::Duration kRepairTime = absl::Seconds(3);
  // If that cause was an overdue operation, the next one may take this long to become overdue too.
  static constexpr absl::Duration kTimeToNextOverdue = absl::Seconds(35);

  Observer(World& world, std::function<void(const std::string&)> violated);

  // Looking costs time, so the simulation pauses it while it checks for full health instead.
  void Resume();
  void Pause() { timer_.Reset(); }

 private:
  void Look();

  World& world_;
  const std::function<void(const std::string&)> violated_;
  int process_ = 0;
  std::map<std::string, base::MonoTime> failing_since_;
  base::MonoTime excused_until_;  // By the waits that the node has shown.
  base::Handle timer_;
};

}  // namespace mooring::sim
