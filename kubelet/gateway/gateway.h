#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/env/waits.h"
#include "base/event/handle.h"
#include "base/event/real_loop.h"
#include "base/util/try.h"

namespace mooring::kubelet {

// The error of a call that has timed out. It says what the node is waiting for.
absl::Status TimedOut(const base::Waits& waits, absl::Duration timeout);

// Lets other threads run functions on the loop, and so use the objects that live there. The owner
// of those objects opens the gateway once they exist, and closes it before it destroys them. While
// the gateway is closed, calls fail with Cancelled and their functions do not run.
class Gateway {
 public:
  using Finish = std::function<void(absl::Status)>;
  using Subscribe = std::function<base::Handle(std::function<void()> changed)>;

  // A call gives up after `timeout`, or within a second of `abandoned` (which may be null)
  // returning true.
  struct Limit {
    absl::Duration timeout = absl::InfiniteDuration();
    std::function<bool()> abandoned;
  };

  explicit Gateway(base::RealLoop& loop) : loop_(loop) {}

  // These two are called on the loop. The error of a call that times out quotes `waits`, which must
  // last until Close. Close ends every call that is waiting.
  void Open(const base::Waits& waits);
  void Close();

  // The other methods are for other threads, and block. The functions that they take run on the
  // loop, and only until the call returns, so they may capture by reference.
  absl::Status Run(const std::function<void()>& action);
  // Starts work, and waits until it calls Finish.
  absl::Status Await(const Limit& limit, const std::function<base::Handle(Finish)>& start);
  // Waits until `condition` is true. It is checked now and on every call from `subscribe`.
  absl::Status Until(const Limit& limit, const Subscribe& subscribe,
                     const std::function<bool()>& condition);

  // Await for work that ends with a value. `start` takes a callback for the StatusOr<T>.
  template <typename T, typename Start>
  absl::StatusOr<T> AwaitValue(const Limit& limit, Start start) {
    absl::StatusOr<T> result;
    MOORING_TRY(Await(limit, [&](const Finish& finish) {
      return start([&result, finish](absl::StatusOr<T> value) {
        result = std::move(value);
        finish(absl::OkStatus());
      });
    }));
    return result;
  }

 private:
  struct PendingCall {
    Finish finish;
    base::Handle work;
  };

  base::RealLoop& loop_;
  // These are used on the loop.
  const base::Waits* waits_ = nullptr;  // Null while the gateway is closed.
  std::map<uint64_t, PendingCall> pending_;
  uint64_t next_id_ = 0;
};

}  // namespace mooring::kubelet
