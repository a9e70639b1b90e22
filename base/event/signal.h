#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "base/event/handle.h"

namespace mooring::base {

// A list of callbacks that Emit calls synchronously, oldest first. A callback may subscribe,
// unsubscribe or destroy the signal. One that is added during an Emit is not called by that Emit.
template <typename... Args>
class Signal {
 public:
  Signal() = default;
  Signal(const Signal&) = delete;
  Signal& operator=(const Signal&) = delete;
  ~Signal() { slots_->clear(); }

  Handle Subscribe(std::function<void(Args...)> callback) {
    slots_->emplace(next_, std::move(callback));
    return Handle([weak = std::weak_ptr(slots_), id = next_++] {
      if (const auto slots = weak.lock()) slots->erase(id);
    });
  }

  void Emit(Args... args) {
    const auto slots = slots_;
    const uint64_t end = next_;
    for (auto it = slots->begin(); it != slots->end() && it->first < end;) {
      const auto [id, callback] = *it;
      callback(args...);
      it = slots->upper_bound(id);
    }
  }

 private:
  using Slots = std::map<uint64_t, std::function<void(Args...)>>;
  std::shared_ptr<Slots> slots_ = std::make_shared<Slots>();
  uint64_t next_ = 0;
};

}  // namespace mooring::base
