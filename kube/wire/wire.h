#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// Encodes and decodes the API server's bodies, whatever kind of object they carry. Every decoder
// accepts any bytes, and fails with DataLoss on malformed ones.
namespace mooring::kube {

// Every protobuf body begins with these bytes.
inline constexpr absl::string_view kProtobufMagic("k8s\0", 4);

// Puts an encoded message into the protobuf envelope, and takes it out.
std::string Wrap(absl::string_view api_version, absl::string_view kind, std::string message);
absl::StatusOr<std::string> Unwrap(absl::string_view body);

// Makes the error for a reply that is not 2xx, with the codes that Client describes. The body is a
// Status in either encoding, or any text. An `http_status` of 0 is taken from the Status.
absl::Status ErrorFromReply(int http_status, absl::string_view body);
// Returns the HTTP status of such an error, or 0 for any other.
int ReplyStatus(const absl::Status& error);

struct ListPage {
  std::vector<std::string> objects;  // JSON text or bare messages.
  std::string resource_version;
  std::string continue_token;  // Empty on the last page.
};

// Decodes a page that is known to be small. kube::List reads lists of any size.
absl::StatusOr<ListPage> DecodeListPage(absl::string_view body, bool json);

struct WatchEvent {
  enum class Type { kChanged, kDeleted, kBookmark };

  Type type = Type::kChanged;
  std::string object;  // JSON text or a bare message.
  std::string resource_version;
};

// An ERROR event gives the error that it carries.
absl::StatusOr<WatchEvent> DecodeWatchEvent(absl::string_view frame, bool json);

}  // namespace mooring::kube
