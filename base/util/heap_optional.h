#pragma once

#include <memory>
#include <optional>
#include <utility>

namespace mooring::base {

// A std::optional that takes only a pointer while it is unset, for a large value that a node
// rarely has. Copies and comparisons are of the value.
template <typename T>
class HeapOptional {
 public:
  HeapOptional() = default;
  // NOLINTNEXTLINE(*-explicit-*): It converts as std::optional does.
  HeapOptional(T value) : value_(std::make_unique<T>(std::move(value))) {}
  HeapOptional(const HeapOptional& other) : value_(other ? std::make_unique<T>(*other) : nullptr) {}
  HeapOptional(HeapOptional&&) noexcept = default;
  HeapOptional& operator=(HeapOptional other) noexcept {
    value_ = std::move(other.value_);
    return *this;
  }

  explicit operator bool() const { return value_ != nullptr; }
  const T& operator*() const { return *value_; }
  const T* operator->() const { return value_.get(); }
  std::optional<T> optional() const { return value_ ? std::optional(*value_) : std::nullopt; }

  bool operator==(const HeapOptional& other) const {
    return value_ && other.value_ ? *value_ == *other.value_ : value_ == other.value_;
  }

 private:
  std::unique_ptr<T> value_;
};

}  // namespace mooring::base
