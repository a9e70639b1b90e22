#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace mooring::kubelet {

// A server of the real gRPC library on a Unix socket, whose answers a test supplies.
class FakeGrpcServer {
 public:
  // The encoded reply, or an error. If it is unset, the call is never answered.
  using Answer = std::optional<absl::StatusOr<std::string>>;
  // It runs on gRPC's threads. `method` is the part after the last slash.
  using Handler = std::function<Answer(const std::string& method, const std::string& request)>;

  FakeGrpcServer(const std::string& socket, Handler handler);
  ~FakeGrpcServer();

 private:
  class Service;
  const std::unique_ptr<Service> service_;
};

}  // namespace mooring::kubelet
