#pragma once

#include <functional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/event/handle.h"
#include "kube/client/client.h"
#include "proto/meta.pb.h"

namespace mooring::kube {

// A collection in the API.
struct Resource {
  absl::string_view api_version;
  absl::string_view kind;
  absl::string_view path;
};

inline constexpr Resource kNodes{"v1", "Node", "/api/v1/nodes"};
inline constexpr Resource kPods{"v1", "Pod", "/api/v1/pods"};
inline constexpr Resource kEvents{"v1", "Event", "/api/v1/namespaces/default/events"};
inline constexpr Resource kLeases{"coordination.k8s.io/v1", "Lease",
                                  "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"};
inline constexpr Resource kCsiNodes{"storage.k8s.io/v1", "CSINode",
                                    "/apis/storage.k8s.io/v1/csinodes"};
inline constexpr Resource kCsrs{"certificates.k8s.io/v1", "CertificateSigningRequest",
                                "/apis/certificates.k8s.io/v1/certificatesigningrequests"};

// These convert an object to and from an HTTP body in Kubernetes' protobuf envelope.
std::string Encode(const Resource& resource, const google::protobuf::MessageLite& object);
absl::Status Decode(absl::string_view body, google::protobuf::MessageLite& object);

// A Time has whole seconds and a MicroTime microseconds. An unset one is the infinite past.
api::Time ToTime(absl::Time time);
api::Time ToMicroTime(absl::Time time);
absl::Time FromTime(const api::Time& time);

Request Get(const Resource& resource, absl::string_view name);
Request Create(const Resource& resource, const google::protobuf::MessageLite& object);
Request Update(const Resource& resource, absl::string_view name,
               const google::protobuf::MessageLite& object, absl::string_view subresource = "");
// `json` is a strategic merge patch.
Request Patch(const Resource& resource, absl::string_view name, std::string json,
              absl::string_view subresource = "");
Request Delete(const Resource& resource, absl::string_view name);
// Asks for a reply that has only the object's metadata. It decodes as the object's own type does.
Request WithMetadataReply(Request request);

// Calls the server and decodes the reply: Send<api::Node>(client, Get(kNodes, name), done).
template <typename T>
base::Handle Send(Client& client, Request request, std::function<void(absl::StatusOr<T>)> done) {
  return client.Call(
      std::move(request), [done = std::move(done)](absl::StatusOr<std::string> body) {
        T object;
        const absl::Status status = body.ok() ? Decode(*body, object) : body.status();
        done(status.ok() ? absl::StatusOr<T>(std::move(object)) : absl::StatusOr<T>(status));
      });
}

}  // namespace mooring::kube
