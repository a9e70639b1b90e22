#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

struct z_stream_s;

// The frames of SPDY/3.1, as far as Kubernetes uses them. Its clients have no flow control, so
// TCP's back-pressure is all there is.
namespace mooring::kubelet::streams {

struct SpdyEvent {
  enum class Type { kOpen, kData, kReset, kPing, kGoAway };
  Type type = Type::kData;
  uint32_t id = 0;                             // The stream's, or the ping's.
  bool fin = false;                            // The client sends no more on this stream.
  std::map<std::string, std::string> headers;  // Those of kOpen. The names are in lower case.
  absl::string_view data;                      // A part of the decoder's input.
};

// Decodes what a client sends. It is safe on any input. A data frame comes out in pieces as its
// bytes arrive, so only a control frame is ever held.
class SpdyDecoder {
 public:
  // The limit for a control frame, and for its headers once they are decompressed.
  static constexpr size_t kMaxControlBytes = size_t{16} << 10;

  // Consumes `input` up to the end of the next event. Returns nothing once it needs more. After an
  // error the connection must be closed.
  absl::StatusOr<std::optional<SpdyEvent>> Next(absl::string_view& input);

 private:
  absl::StatusOr<std::optional<SpdyEvent>> DecodeControl(absl::string_view frame);
  absl::StatusOr<std::map<std::string, std::string>> DecodeHeaders(absl::string_view block);

  std::string frame_;     // The head of the current frame, and the body of a control frame.
  size_t data_left_ = 0;  // What is still to come of a data frame.
  uint32_t last_opened_ = 0;
  std::shared_ptr<z_stream_s> inflater_;
};

// Encodes the frames that have headers. They share one compression state, so they must be sent in
// the order in which they were made.
class SpdyEncoder {
 public:
  // Accepts a stream that the client has opened.
  std::string Reply(uint32_t stream);
  // Opens a stream, as a client does.
  std::string Open(uint32_t stream, const std::map<std::string, std::string>& headers);

 private:
  std::string Compress(const std::map<std::string, std::string>& headers);

  std::shared_ptr<z_stream_s> deflater_;
};

// `data` is less than 16 MiB.
std::string SpdyData(uint32_t stream, absl::string_view data, bool fin = false);
std::string SpdyRefusal(uint32_t stream);
std::string SpdyPing(uint32_t id);

}  // namespace mooring::kubelet::streams
