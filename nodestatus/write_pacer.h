#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "base/env/env.h"
#include "base/event/flap_damper.h"
#include "base/event/rate_limiter.h"
#include "base/event/waker.h"
#include "nodestatus/duplicate_detector.h"
#include "nodestatus/node_patch.h"

namespace mooring::nodestatus {

// Decides when one writer may write, so that it never fights the API server or another client.
//
// A new value may be written at once, within a limit of ten writes and then one a second. Writing
// the same value to the same field again is a repair: something has undone the first write, such
// as a mutating webhook or a controller. Two repairs of a field are free. After those the pacer
// shows WritesUndone, and repairs wait 5 s, doubling to a minute. The wait ends once the field has
// kept its value for 15 s.
//
// While another machine uses this node's name, there are no repairs at all, since that machine
// would undo each of them.
class WritePacer {
 public:
  // `object` names the object as kubectl does, such as "node worker". The pacer wakes the writer
  // through `waker` when a write that it has held back becomes possible.
  WritePacer(base::Env& env, DuplicateDetector& duplicates, base::Waker& waker, std::string part,
             std::string object);

  // Takes in how the latest copy of the object differs from what is wanted.
  void Observe(const FieldChanges& changes);
  // Whether the changes last observed are only repairs that have to wait.
  bool holding_back() const { return env_.loop.Mono() < next_repair_; }
  // Whether the rate limits allow a write now. If not, it has asked the waker for the time to.
  bool Due();

  void NoteSent();
  // The server has accepted a write of these changes.
  void NoteWritten(const FieldChanges& changes);
  // Forgets all writes, for an object that has been replaced.
  void Reset();

 private:
  static constexpr int kFreeRepairs = 2;

  struct Field {
    size_t value_hash = 0;
    bool undone = false;
    bool contested = false;  // It is named in the wait.
    base::MonoTime since;    // When `undone` last changed.
    base::FlapDamper repairs{kFreeRepairs};
  };

  void UpdateWait();

  base::Env& env_;
  DuplicateDetector& duplicates_;
  base::Waker& waker_;
  const std::string part_;
  const std::string object_;
  std::map<std::string, Field> written_;
  base::MonoTime next_repair_;
  base::RateLimiter limit_{10, absl::Seconds(1)};
  base::Waker wait_waker_;
  base::Handle duplicates_changed_;
};

}  // namespace mooring::nodestatus
