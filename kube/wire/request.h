#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace mooring::kube {

inline constexpr absl::string_view kProtobuf = "application/vnd.kubernetes.protobuf";
inline constexpr absl::string_view kJson = "application/json";
inline constexpr absl::string_view kMergePatch = "application/merge-patch+json";
inline constexpr absl::string_view kStrategicMergePatch = "application/strategic-merge-patch+json";

struct Request {
  std::string method = "GET";
  std::string target;  // Path and query, already escaped.
  std::string body;
  std::string content_type = std::string(kProtobuf);
  std::string accept = std::string(kProtobuf);
  // For all of it: connecting, Retry-After waits and the whole reply.
  absl::Duration timeout = absl::Seconds(10);
  // An embedder made this request. Its target may be an aggregated API with its own idea of who may
  // call, so its outcome says nothing about the node's credential or about the API server.
  bool for_embedder = false;
};

}  // namespace mooring::kube
