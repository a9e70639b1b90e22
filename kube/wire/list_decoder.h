#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::kube {

// Decodes one page of a list as its bytes arrive, so that it holds one object and never the page.
class ListDecoder {
 public:
  static constexpr size_t kMaxObjectSize = size_t{16} << 20;

  // `on_object` receives JSON text or a bare protobuf message. It must not destroy the decoder.
  ListDecoder(bool json, std::function<void(absl::string_view)> on_object)
      : json_(json), on_object_(std::move(on_object)) {}

  // Fails with DataLoss if the bytes are not a list. The decoder must not be used after that.
  absl::Status Append(absl::string_view bytes);
  // Whether the bytes so far are a whole page.
  bool complete() const;

  // These are empty until the list's metadata has arrived. Servers send it before the objects.
  const std::string& resource_version() const { return resource_version_; }
  const std::string& continue_token() const { return continue_token_; }

 private:
  absl::Status AppendProtobuf(absl::string_view bytes);
  // Takes one field from the front of `input`. Returns false if more bytes are needed.
  absl::StatusOr<bool> ReadField(absl::string_view& input);
  absl::Status AppendJson(char c);
  absl::Status ReadJsonMetadata(absl::string_view text);

  const bool json_;
  const std::function<void(absl::string_view)> on_object_;
  std::string resource_version_;
  std::string continue_token_;
  std::string buffer_;  // The field or object that has arrived in part.

  bool magic_read_ = false;
  std::optional<uint64_t> list_bytes_left_;  // Set once the envelope's payload has begun.

  std::string outline_;  // The JSON text without its objects and white space.
  int depth_ = 0;
  bool in_string_ = false;
  bool after_backslash_ = false;
  bool in_items_ = false;
  bool json_ended_ = false;
};

}  // namespace mooring::kube
