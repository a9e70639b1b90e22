#include "e2e/sim/observer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace mooring::sim {

Observer::Observer(World& world, std::function<void(const std::string&)> violated)
    : world_(world), violated_(std::move(violated)) {
  Resume();
}

void Observer::Resume() {
  if (timer_) return;
  failing_since_.clear();
  Look();
}

void Observer::Look() {
  timer_ = world_.loop.After(absl::Seconds(1), [this] { Look(); });
  if (world_.member() == nullptr || process_ != world_.network.process) failing_since_.clear();
  process_ = world_.network.process;
  if (world_.member() == nullptr) return;

  const base::MonoTime now = world_.loop.Mono();
  for (const Wait& wait : world_.Waits()) {
    const bool slow = wait.reason == "OperationOverdue";
    excused_until_ = std::max(excused_until_, now + (slow ? kTimeToNextOverdue : kRepairTime));
  }
  const std::map<std::string, base::MonoTime> before = std::exchange(failing_since_, {});
  for (const std::string& failure : world_.Failures()) {
    const auto known = before.find(failure);
    const base::MonoTime since = known == before.end() ? now : known->second;
    failing_since_[failure] = since;
    if (now - since < kSilenceLimit || now < excused_until_) continue;
    violated_(absl::StrCat("the node shows no wait, although for ",
                           absl::FormatDuration(now - since), " ", failure));
    return Pause();
  }
}

}  // namespace mooring::sim
