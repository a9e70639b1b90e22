#pragma once

#include <optional>

#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/event/waker.h"
#include "kube/client/client.h"

namespace mooring::kube {

// Paces a component's attempts after API errors. The delay grows from 200 ms to 5 s, and ends early
// when the client recovers. Used on the loop.
class Retry {
 public:
  Retry(base::Loop& loop, Client& client, base::Waker& waker);
  Retry(const Retry&) = delete;
  Retry& operator=(const Retry&) = delete;

  // Returns whether the delay is over. If it is not, this schedules the waker for its end.
  bool Due();
  // Starts a delay, and wakes the component after it.
  void Failed();
  // Ends any delay, and makes the next one the shortest.
  void Succeeded();

 private:
  base::Loop& loop_;
  Client& client_;
  base::Waker& waker_;
  base::Backoff backoff_{absl::Milliseconds(200), absl::Seconds(5)};
  std::optional<base::MonoTime> not_before_;
  base::Handle recovered_;
};

}  // namespace mooring::kube
