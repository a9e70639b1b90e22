#pragma once

#include "absl/time/time.h"
#include "base/thread/watched.h"

namespace mooring::base {

// Something that happens once, for a test's threads to wait for.
class Latch {
 public:
  void Open() { open_.Set(true); }
  bool is_open() const { return open_.Get(); }
  // Returns whether it opened in time.
  bool Wait(absl::Duration timeout = absl::Minutes(2)) const {
    return open_.Await([](bool open) { return open; }, timeout);
  }

 private:
  Watched<bool> open_;
};

}  // namespace mooring::base
