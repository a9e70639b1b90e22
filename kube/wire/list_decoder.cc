#include "kube/wire/list_decoder.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/util/json.h"
#include "base/util/try.h"
#include "google/protobuf/io/coded_stream.h"
#include "kube/wire/wire.h"
#include "proto/meta.pb.h"

namespace mooring::kube {
namespace {

// A protobuf tag is a field number and a wire type. Every field of an envelope or a list has the
// type "length-delimited".
constexpr uint64_t kWireTypeMask = 7;
constexpr uint64_t kLengthDelimited = 2;
constexpr int kWireTypeBits = 3;
constexpr size_t kMaxHeaderSize = 20;  // Two varints.
constexpr int kItemsDepth = 2;

absl::Status Damaged() {
  return absl::DataLossError("the server sent a list that cannot be decoded");
}

absl::Status TooLarge() { return absl::DataLossError("a listed object is larger than 16 MiB"); }

}  // namespace

absl::Status ListDecoder::Append(absl::string_view bytes) {
  if (!json_) return AppendProtobuf(bytes);
  for (const char c : bytes) {
    if (!in_string_ && absl::ascii_isspace(c)) continue;
    MOORING_TRY(AppendJson(c));
  }
  return absl::OkStatus();
}

bool ListDecoder::complete() const {
  return json_ ? json_ended_ : list_bytes_left_ == 0 && buffer_.empty();
}

absl::Status ListDecoder::AppendProtobuf(absl::string_view bytes) {
  buffer_.append(bytes.data(), bytes.size());
  absl::string_view input = buffer_;
  if (!magic_read_) {
    if (input.size() < kProtobufMagic.size()) return absl::OkStatus();
    if (!absl::ConsumePrefix(&input, kProtobufMagic))
      return absl::DataLossError("the reply is not a Kubernetes object in protobuf");
    magic_read_ = true;
  }
  for (bool more = true; more;) {
    MOORING_ASSIGN(more, ReadField(input));
  }
  buffer_.erase(0, buffer_.size() - input.size());
  return absl::OkStatus();
}

absl::StatusOr<bool> ListDecoder::ReadField(absl::string_view& input) {
  const absl::string_view head = input.substr(0, kMaxHeaderSize);
  google::protobuf::io::CodedInputStream header(reinterpret_cast<const uint8_t*>(head.data()),
                                                static_cast<int>(head.size()));
  uint64_t tag = 0;
  uint64_t size = 0;
  if (!header.ReadVarint64(&tag) || !header.ReadVarint64(&size)) {
    if (head.size() == kMaxHeaderSize) return Damaged();
    return false;
  }
  if ((tag & kWireTypeMask) != kLengthDelimited) return Damaged();
  const uint64_t number = tag >> kWireTypeBits;
  const size_t header_size = header.CurrentPosition();
  if (!list_bytes_left_ && number == api::Envelope::kRawFieldNumber) {
    list_bytes_left_ = size;
    input.remove_prefix(header_size);
    return true;
  }
  if (size > kMaxObjectSize) return TooLarge();
  if (input.size() < header_size + size) return false;
  const absl::string_view value = input.substr(header_size, size);
  input.remove_prefix(header_size + size);
  if (!list_bytes_left_ || *list_bytes_left_ == 0) return true;  // A field of the envelope.

  if (*list_bytes_left_ < header_size + size) return Damaged();
  *list_bytes_left_ -= header_size + size;
  if (number == api::AnyList::kItemsFieldNumber) on_object_(value);
  if (number == api::AnyList::kMetadataFieldNumber) {
    api::ListMeta metadata;
    if (!metadata.ParseFromArray(value.data(), static_cast<int>(value.size()))) return Damaged();
    resource_version_ = metadata.resource_version();
    continue_token_ = metadata.continue_token();
  }
  return true;
}

// This only finds where each object ends. Whoever receives an object parses it.
absl::Status ListDecoder::AppendJson(char c) {
  if (json_ended_ || (depth_ == 0 && c != '{')) return Damaged();
  if (buffer_.size() + outline_.size() > kMaxObjectSize) return TooLarge();
  if (in_items_ && depth_ == kItemsDepth) {
    if (c == ',') return absl::OkStatus();
    if (c != '{' && c != ']') return Damaged();
    in_items_ = c == '{';
  }
  (in_items_ ? buffer_ : outline_) += c;
  if (in_string_) {
    in_string_ = after_backslash_ || c != '"';
    after_backslash_ = !after_backslash_ && c == '\\';
    return absl::OkStatus();
  }
  in_string_ = c == '"';
  if (c == '{' || c == '[') ++depth_;
  if (c == '}' || c == ']') --depth_;

  if (depth_ == 0) {
    json_ended_ = true;
    return ReadJsonMetadata(outline_);
  }
  if (depth_ != kItemsDepth) return absl::OkStatus();
  if (in_items_) {
    on_object_(buffer_);
    buffer_.clear();
  } else if (absl::EndsWith(outline_, R"("items":[)")) {
    in_items_ = true;
    if (resource_version_.empty()) return ReadJsonMetadata(outline_ + "]}");
  }
  return absl::OkStatus();
}

absl::Status ListDecoder::ReadJsonMetadata(absl::string_view text) {
  const base::Json list = base::ParseJson(text);
  const base::Json* items = base::Find(list, "/items");
  if (items == nullptr || !(items->is_array() || items->is_null())) return Damaged();
  resource_version_ = base::TextAt(list, "/metadata/resourceVersion");
  continue_token_ = base::TextAt(list, "/metadata/continue");
  return absl::OkStatus();
}

}  // namespace mooring::kube
