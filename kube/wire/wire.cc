#include "kube/wire/wire.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/util/cord.h"
#include "base/util/json.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "boost/json/serialize.hpp"
#include "kube/wire/list_decoder.h"
#include "proto/meta.pb.h"

namespace mooring::kube {
namespace {

using base::Find;
using base::Json;
using base::ParseJson;
using base::TextAt;

constexpr absl::string_view kStatusPayload = "mooring/http-status";
constexpr size_t kMaxQuotedText = 200;

absl::Status Damaged(absl::string_view what) {
  return absl::DataLossError(absl::StrCat("the server sent ", what, " that cannot be decoded"));
}

// Returns an empty Status if the body is not one.
api::Status ParseStatus(absl::string_view body) {
  api::Status status;
  if (const auto message = Unwrap(body); message.ok()) {
    return status.ParseFromString(*message) ? status : api::Status();
  }
  const Json value = ParseJson(body);
  status.set_message(TextAt(value, "/message"));
  status.set_reason(TextAt(value, "/reason"));
  status.mutable_details()->add_causes()->set_type(TextAt(value, "/details/causes/0/reason"));
  if (const Json* code = Find(value, "/code"); code != nullptr && code->is_int64()) {
    status.set_code(static_cast<int>(code->get_int64()));
  }
  return status;
}

absl::StatusCode CodeFor(int http_status, const api::Status& status) {
  using enum absl::StatusCode;
  const auto& causes = status.details().causes();
  if (std::any_of(causes.begin(), causes.end(), [](const api::StatusCause& cause) {
        return cause.type() == "ResourceVersionTooLarge";
      })) {
    return kOutOfRange;
  }
  switch (http_status) {
    case 401:
      return kUnauthenticated;
    case 403:
      return kPermissionDenied;
    case 404:
      return kNotFound;
    case 409:
      return status.reason() == "AlreadyExists" ? kAlreadyExists : kAborted;
    case 410:
      return kOutOfRange;
    case 429:
      return kResourceExhausted;
    default:
      return http_status / 100 == 4 ? kInvalidArgument : kInternal;
  }
}

absl::StatusOr<WatchEvent::Type> ParseType(absl::string_view type) {
  if (type == "ADDED" || type == "MODIFIED") return WatchEvent::Type::kChanged;
  if (type == "DELETED") return WatchEvent::Type::kDeleted;
  if (type == "BOOKMARK") return WatchEvent::Type::kBookmark;
  return Damaged("a type of watch event");
}

absl::StatusOr<WatchEvent> DecodeJsonEvent(absl::string_view frame) {
  const Json value = ParseJson(frame);
  const Json* object = Find(value, "/object");
  if (object == nullptr || !object->is_object()) return Damaged("a watch event");
  WatchEvent event{.object = boost::json::serialize(*object),
                   .resource_version = TextAt(*object, "/metadata/resourceVersion")};
  const std::string type = TextAt(value, "/type");
  if (type == "ERROR") return ErrorFromReply(0, event.object);
  MOORING_ASSIGN(event.type, ParseType(type));
  return event;
}

}  // namespace

std::string Wrap(absl::string_view api_version, absl::string_view kind, std::string message) {
  api::Envelope envelope;
  envelope.mutable_type()->set_api_version(std::string(api_version));
  envelope.mutable_type()->set_kind(std::string(kind));
  envelope.set_raw(std::move(message));
  return absl::StrCat(kProtobufMagic, envelope.SerializeAsString());
}

absl::StatusOr<std::string> Unwrap(absl::string_view body) {
  api::Envelope envelope;
  if (!absl::ConsumePrefix(&body, kProtobufMagic) ||
      !envelope.ParseFromArray(body.data(), static_cast<int>(body.size()))) {
    return absl::DataLossError("the reply is not a Kubernetes object in protobuf");
  }
  return std::move(*envelope.mutable_raw());
}

absl::Status ErrorFromReply(int http_status, absl::string_view body) {
  const api::Status status = ParseStatus(body);
  if (http_status == 0) http_status = status.code();
  std::string message = status.message();
  if (message.empty()) {
    const std::string text = base::Truncated(absl::StripAsciiWhitespace(body), kMaxQuotedText);
    message = absl::StrCat("HTTP ", http_status, text.empty() ? "" : ": ", text);
  }
  absl::Status error(CodeFor(http_status, status), base::Printable(message));
  error.SetPayload(kStatusPayload, base::ToCord(absl::StrCat(http_status)));
  return error;
}

int ReplyStatus(const absl::Status& error) {
  const auto payload = error.GetPayload(kStatusPayload);
  int http_status = 0;
  return payload && absl::SimpleAtoi(std::string(*payload), &http_status) ? http_status : 0;
}

absl::StatusOr<ListPage> DecodeListPage(absl::string_view body, bool json) {
  ListPage page;
  ListDecoder decoder(json, [&](absl::string_view object) { page.objects.emplace_back(object); });
  MOORING_TRY(decoder.Append(body));
  if (!decoder.complete()) return Damaged("a list");
  page.resource_version = decoder.resource_version();
  page.continue_token = decoder.continue_token();
  return page;
}

absl::StatusOr<WatchEvent> DecodeWatchEvent(absl::string_view frame, bool json) {
  if (json) return DecodeJsonEvent(frame);
  api::WatchEvent message;
  if (!message.ParseFromArray(frame.data(), static_cast<int>(frame.size()))) {
    return Damaged("a watch event");
  }
  if (message.type() == "ERROR") return ErrorFromReply(0, message.object().raw());
  WatchEvent event;
  MOORING_ASSIGN(event.type, ParseType(message.type()));
  MOORING_ASSIGN(event.object, Unwrap(message.object().raw()));
  api::AnyObject object;
  if (!object.ParseFromString(event.object)) return Damaged("an object");
  event.resource_version = object.metadata().resource_version();
  return event;
}

}  // namespace mooring::kube
