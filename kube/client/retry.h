#pragma once

#include <optional>

#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/event/waker.h"
#include "kube/client/client.h"

namespace mooring::kube {

// Paces a part's attempts after API errors: from 200 ms to 5 s, cut short when the client recovers.
class Retry {
 public:
  Retry(base::Loop& loop, Client& client, base::Waker& waker);
  Retry(const Retry&) = delete;
  Retry& operator=(const Retry&) = delete;

  // Whether to try now. If not, it has asked the waker for the time to.
  bool Due();
  // Starts a delay, and wakes the part after it.
  void Failed();
  void Succeeded();

 private:
  base::Loop& loop_;
  base::Waker& waker_;
  base::Backoff backoff_{absl::Milliseconds(200), absl::Seconds(5)};
  std::optional<base::MonoTime> not_before_;
  base::Handle recovered_;
};

}  // namespace mooring::kube
