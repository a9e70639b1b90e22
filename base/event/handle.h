#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <utility>

namespace mooring::base {

// Owns work in progress. Destroying or replacing it cancels the work, and no callback follows.
// That is safe from inside the work's own callback, and after the work has ended or the object
// that returned the handle has been destroyed.
class [[nodiscard]] Handle {
 public:
  // Work that is cancelled by its destructor. A node has hundreds of handles, most of them empty,
  // so each is only a pointer to this.
  struct Work {
    virtual ~Work() = default;
  };

  Handle() = default;
  explicit Handle(std::unique_ptr<Work> work) : work_(std::move(work)) {}
  template <std::invocable Cancel>
  explicit Handle(Cancel cancel) : work_(std::make_unique<Cancelling<Cancel>>(std::move(cancel))) {}
  Handle(Handle&&) noexcept = default;
  Handle& operator=(Handle&&) noexcept = default;
  ~Handle() { Reset(); }

  // A handle whose work is the object itself, which lives until the handle is destroyed.
  template <typename T>
  static Handle Own(std::unique_ptr<T> object) {
    return Handle([owned = std::move(object)]() mutable { owned.reset(); });
  }

  void Reset() { work_.reset(); }

  // Stays true until Reset, even after the work has ended. An owner that reads this as "busy" must
  // therefore reset the handle in the work's callback.
  explicit operator bool() const { return work_ != nullptr; }

 private:
  template <typename Cancel>
  struct Cancelling final : Work {
    explicit Cancelling(Cancel cancel) : cancel(std::move(cancel)) {}
    ~Cancelling() override { cancel(); }
    Cancel cancel;
  };

  std::unique_ptr<Work> work_;
};

}  // namespace mooring::base
