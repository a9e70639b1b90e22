#include "kube/api/api.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/net/url.h"
#include "base/util/try.h"
#include "kube/wire/wire.h"

namespace mooring::kube {
namespace {

std::string ObjectPath(const Resource& resource, absl::string_view name,
                       absl::string_view subresource = "") {
  return absl::StrCat(resource.path, "/", base::PercentEncode(name), subresource.empty() ? "" : "/",
                      subresource);
}

}  // namespace

std::string Encode(const Resource& resource, const google::protobuf::MessageLite& object) {
  return Wrap(resource.api_version, resource.kind, object.SerializeAsString());
}

absl::Status Decode(absl::string_view body, google::protobuf::MessageLite& object) {
  MOORING_ASSIGN(const std::string message, Unwrap(body));
  if (object.ParseFromString(message)) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the reply is not a valid ", object.GetTypeName()));
}

api::Time ToTime(absl::Time time) {
  api::Time message;
  if (time != absl::InfinitePast()) message.set_seconds(absl::ToUnixSeconds(time));
  return message;
}

api::Time ToMicroTime(absl::Time time) {
  api::Time message = ToTime(time);
  if (!message.has_seconds()) return message;
  const absl::Duration fraction = time - absl::FromUnixSeconds(message.seconds());
  message.set_nanos(static_cast<int32_t>(absl::ToInt64Microseconds(fraction) * 1000));
  return message;
}

absl::Time FromTime(const api::Time& time) {
  if (!time.has_seconds()) return absl::InfinitePast();
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

Request Get(const Resource& resource, absl::string_view name) {
  return {.target = ObjectPath(resource, name)};
}

Request Create(const Resource& resource, const google::protobuf::MessageLite& object) {
  return {.method = "POST", .target = std::string(resource.path), .body = Encode(resource, object)};
}

Request Update(const Resource& resource, absl::string_view name,
               const google::protobuf::MessageLite& object, absl::string_view subresource) {
  return {.method = "PUT",
          .target = ObjectPath(resource, name, subresource),
          .body = Encode(resource, object)};
}

Request Patch(const Resource& resource, absl::string_view name, std::string json,
              absl::string_view subresource) {
  return {.method = "PATCH",
          .target = ObjectPath(resource, name, subresource),
          .body = std::move(json),
          .content_type = std::string(kStrategicMergePatch)};
}

Request Delete(const Resource& resource, absl::string_view name) {
  return {.method = "DELETE", .target = ObjectPath(resource, name)};
}

Request WithMetadataReply(Request request) {
  request.accept =
      absl::StrCat(kProtobuf, ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1,", kProtobuf);
  return request;
}

}  // namespace mooring::kube
