#pragma once

#include <cstddef>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace mooring::kube {

inline constexpr absl::string_view kProtobuf = "application/vnd.kubernetes.protobuf";
inline constexpr absl::string_view kJson = "application/json";
inline constexpr absl::string_view kMergePatch = "application/merge-patch+json";
inline constexpr absl::string_view kStrategicMergePatch = "application/strategic-merge-patch+json";

// One request to the API server.
struct Request {
  std::string method = "GET";
  std::string target;  // Path and query, already escaped.
  std::string body;
  std::string content_type = std::string(kProtobuf);
  std::string accept = std::string(kProtobuf);
  // How long the server may take to answer, Retry-After waits included, and how long a reply may
  // then pause. Time that a slow link needs is added. For a stream, how long it may last.
  absl::Duration timeout = absl::Seconds(10);
  // An embedder made this request. Its target may be an aggregated API with its own rules about who
  // may call, so its outcome says nothing about the node's credential or about the API server. It
  // implies `fixed_timeout`.
  bool for_embedder = false;
  // `timeout` covers everything from connecting to the reply's last byte, however slow the link is.
  bool fixed_timeout = false;
  // For heartbeats. When the connections are full, this request is the first to get a place.
  bool urgent = false;
  // Once there is a connection, the request waits for this fraction of a round trip.
  double hold_back = 0;
  // A call whose reply is larger is cancelled, and fails with DataLoss. Streams have no limit.
  size_t max_reply_size = size_t{64} << 20;
};

}  // namespace mooring::kube
