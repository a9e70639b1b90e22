#pragma once

#include <algorithm>

#include "absl/time/time.h"
#include "base/event/loop.h"

namespace mooring::base {

// Slows the response to something that keeps changing. The first few responses are free. Each later
// one waits 5 s, doubling to 320 s, until ten minutes have passed with no change.
class FlapDamper {
 public:
  explicit FlapDamper(int free_responses) : free_responses_(free_responses) {}

  void NoteChange(MonoTime now) {
    if (now - last_change_ >= kQuietPeriod) responses_ = 0;
    last_change_ = now;
  }
  // When the response to the latest change is due.
  MonoTime due() const {
    if (responses_ < free_responses_) return last_change_;
    return last_change_ + kFirstDelay * (1 << std::min(responses_ - free_responses_, 6));
  }
  void NoteResponse() { ++responses_; }
  // How many responses there have been since the last quiet period.
  int responses() const { return responses_; }

 private:
  static constexpr absl::Duration kFirstDelay = absl::Seconds(5);
  static constexpr absl::Duration kQuietPeriod = absl::Minutes(10);

  int free_responses_;
  int responses_ = 0;
  MonoTime last_change_{-absl::InfiniteDuration()};
};

}  // namespace mooring::base
