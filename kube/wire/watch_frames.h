#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::kube {

// Cuts the body of a watch into frames, wherever the network happened to cut it.
class WatchFrames {
 public:
  static constexpr size_t kMaxFrameSize = size_t{16} << 20;

  // JSON frames end with a newline; protobuf ones begin with their length.
  explicit WatchFrames(bool json) : json_(json) {}

  void Append(absl::string_view bytes) { buffer_.append(bytes.data(), bytes.size()); }
  // Returns the next whole frame, if there is one. After a frame over kMaxFrameSize it always
  // fails.
  absl::StatusOr<std::optional<std::string>> Next();

 private:
  bool json_;
  std::string buffer_;
  size_t taken_ = 0;    // How much of the buffer has been handed out.
  size_t scanned_ = 0;  // How much after that is known to have no newline.
};

}  // namespace mooring::kube
