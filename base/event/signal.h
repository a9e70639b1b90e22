#pragma once

#include <functional>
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
  ~Signal() {
    while (ring_.next != &ring_) {
      auto& slot = static_cast<Slot&>(*ring_.next);
      slot.Unlink();
      const auto dropped = std::exchange(slot.callback, nullptr);  // It may own the slot's handle.
    }
  }

  Handle Subscribe(std::function<void(Args...)> callback) {
    auto slot = std::make_unique<Slot>(std::move(callback));
    slot->MoveBefore(ring_);
    return Handle(std::move(slot));
  }

  // Two slots without a callback mark the position and the end, whatever happens to the others.
  void Emit(Args... args) {
    Slot position;
    Slot end;
    end.MoveBefore(ring_);
    position.MoveBefore(*ring_.next);
    while (position.next != &end && position.next != &position) {
      Link& next = *position.next;
      position.MoveBefore(*next.next);
      if (const auto callback = static_cast<Slot&>(next).callback) callback(args...);
    }
  }

 private:
  // A member of a circular list. It links to itself while it is in none.
  struct Link {
    Link() = default;
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link() { Unlink(); }

    void Unlink() {
      previous->next = next;
      next->previous = previous;
      previous = next = this;
    }
    void MoveBefore(Link& other) {
      Unlink();
      previous = std::exchange(other.previous, this);
      next = &other;
      previous->next = this;
    }

    Link* previous = this;
    Link* next = this;
  };

  struct Slot final : Handle::Work, Link {
    explicit Slot(std::function<void(Args...)> callback = nullptr)
        : callback(std::move(callback)) {}
    // Destroying the callback may end in an Emit, which must not find this slot.
    ~Slot() override { Link::Unlink(); }

    std::function<void(Args...)> callback;
  };

  Link ring_;
};

}  // namespace mooring::base
