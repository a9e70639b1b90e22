#pragma once

#include <functional>
#include <memory>
#include <utility>

namespace mooring::base {

// Owns work in progress. Destroying or replacing it cancels the work, and no callback follows.
// That is safe from inside the work's own callback, and after the work has ended or the object
// that returned the handle has been destroyed.
class [[nodiscard]] Handle {
 public:
  Handle() = default;
  explicit Handle(std::function<void()> cancel) : cancel_(std::move(cancel)) {}
  Handle(Handle&& other) noexcept : cancel_(std::exchange(other.cancel_, nullptr)) {}
  Handle& operator=(Handle&& other) noexcept {
    const Handle old(std::exchange(cancel_, std::exchange(other.cancel_, nullptr)));
    return *this;
  }
  ~Handle() {
    if (cancel_) cancel_();
  }

  // A handle whose work is the object itself, which lives until the handle is destroyed.
  template <typename T>
  static Handle Own(std::unique_ptr<T> object) {
    return Handle([owned = std::shared_ptr<T>(std::move(object))]() mutable { owned.reset(); });
  }

  void Reset() { *this = Handle(); }

  // Stays true until Reset, even after the work has ended. An owner that reads this as "busy" must
  // therefore reset the handle in the work's callback.
  explicit operator bool() const { return cancel_ != nullptr; }

 private:
  std::function<void()> cancel_;
};

}  // namespace mooring::base
