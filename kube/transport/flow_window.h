#pragma once

#include <algorithm>
#include <cstddef>

#include "absl/time/time.h"
#include "base/event/loop.h"

namespace mooring::kube {

// Decides how many bytes of one HTTP/2 body may be in transit.
//
// Bytes in transit sit in socket buffers and routers, where no other stream can overtake them. So
// the window is only as large as the body's measured speed needs: two round trips and half a second
// of data. It starts small, and can double each time that it has been used up.
class FlowWindow {
 public:
  static constexpr size_t kMinSize = size_t{16} << 10;
  static constexpr size_t kMaxSize = size_t{4} << 20;

  explicit FlowWindow(base::MonoTime now) : period_start_(now) {}

  size_t size() const { return size_; }
  // How many more bytes use up the window.
  size_t remaining() const { return size_ - std::min(size_, used_); }

  void Use(size_t bytes) { used_ += bytes; }

  // Call when the bytes that used up the window have got through. It sets the next window.
  void Renew(base::MonoTime now, absl::Duration round_trip) {
    const double needed = static_cast<double>(used_) *
                          absl::FDivDuration(2 * round_trip + absl::Milliseconds(500),
                                             std::max(now - period_start_, absl::Milliseconds(1)));
    size_ = std::clamp(static_cast<size_t>(needed), kMinSize, std::min(2 * size_, kMaxSize));
    used_ = 0;
    period_start_ = now;
  }

 private:
  size_t size_ = kMinSize;
  size_t used_ = 0;
  base::MonoTime period_start_;
};

}  // namespace mooring::kube
