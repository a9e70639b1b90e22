#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>

#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/event/signal.h"

namespace mooring::kube {

// Runs blocking work off the loop, at most once at a time for each key. Work that hangs, such as a
// name look-up, therefore holds one thread, however many callers give up on it and ask again.
template <typename Result>
class SingleFlight {
 public:
  explicit SingleFlight(base::Loop& loop) : loop_(loop) {}
  SingleFlight(const SingleFlight&) = delete;
  SingleFlight& operator=(const SingleFlight&) = delete;

  // Starts `work` unless work with this key is running, and gives `done` the result. Destroying the
  // handle cancels only `done`. The work goes on, for the next caller to share.
  base::Handle Run(const std::string& key, std::function<Result()> work,
                   std::function<void(const Result&)> done) {
    Flight& flight = flights_[key];
    if (!flight.work) {
      flight.work = base::Compute(loop_, std::move(work), [this, key](const Result& result) {
        // The flight leaves the map first, so that a callback can start a new one.
        const auto finished = flights_.extract(key);
        finished.mapped().done.Emit(result);
      });
    }
    return flight.done.Subscribe(std::move(done));
  }

 private:
  struct Flight {
    base::Signal<const Result&> done;
    base::Handle work;
  };

  base::Loop& loop_;
  std::map<std::string, Flight> flights_;
};

}  // namespace mooring::kube
