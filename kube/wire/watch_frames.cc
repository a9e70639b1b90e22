#include "kube/wire/watch_frames.h"

#include <algorithm>

namespace mooring::kube {

absl::StatusOr<std::optional<std::string>> WatchFrames::Next() {
  constexpr size_t kLengthSize = 4;
  const absl::string_view rest = absl::string_view(buffer_).substr(taken_);
  size_t size = 0;
  if (json_) {
    size = scanned_ = std::min(rest.find('\n', scanned_), rest.size());
  } else if (rest.size() >= kLengthSize) {
    for (const char byte : rest.substr(0, kLengthSize)) {
      size = size << 8 | static_cast<unsigned char>(byte);
    }
  }
  if (size > kMaxFrameSize) return absl::DataLossError("a watch event is larger than 16 MiB");

  const size_t framed_size = size + (json_ ? 1 : kLengthSize);
  if (rest.size() < framed_size) {
    // Swapping gives back the memory of a large frame, which a quiet watch would keep for minutes.
    if (taken_ > 0) std::string(rest).swap(buffer_);
    taken_ = 0;
    return std::nullopt;
  }
  taken_ += framed_size;
  scanned_ = 0;
  return std::string(rest.substr(json_ ? 0 : kLengthSize, size));
}

}  // namespace mooring::kube
