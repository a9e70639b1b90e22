#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/env/wait_reasons.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/event/signal.h"
#include "base/log/log.h"
#include "mooring/status.h"

namespace mooring::base {

// The one table of what a node is waiting for. Each component files at most one wait under a key of
// its own, called its part. Used on the loop.
class Waits {
 public:
  using Where = std::source_location;

  Waits(const Loop& loop, Logger log) : loop_(loop), log_(std::move(log)) {}

  // Sets the part's wait, filling in `since` and making its text printable. Repeating a call is
  // cheap, and logs nothing. Without `dependencies`, the wait has those of its reason.
  void Set(absl::string_view part, Wait wait, std::optional<Dependencies> dependencies = {},
           Where where = Where::current());
  void Clear(absl::string_view part, Where where = Where::current());

  // Returns a number that no other caller gets, for a part that has no name of its own.
  uint64_t NewPartNumber() { return ++parts_numbered_; }

  // The part's wait, even if List leaves it out. Null if the part is not waiting.
  const Wait* Find(absl::string_view part) const;
  // The waits to show: root causes first, and none that only follows from another.
  std::vector<Wait> List() const;
  Handle Subscribe(std::function<void()> changed) { return changed_.Subscribe(std::move(changed)); }

 private:
  struct Entry {
    Wait wait;
    Dependencies dependencies;
    bool logged = false;  // The log has had this reason and remedy.
    MonoTime since;       // Unlike the wait's own, it survives a step of the wall clock.
  };

  bool FollowsFromAnother(const Entry& entry) const;

  const Loop& loop_;
  Logger log_;
  std::map<std::string, Entry, std::less<>> entries_;
  uint64_t parts_numbered_ = 0;
  Signal<> changed_;
};

}  // namespace mooring::base
