#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/event/handle.h"
#include "base/event/loop.h"

namespace mooring::kubelet {

// Makes unary gRPC calls, off the loop, to a server on a Unix socket. It connects when it has to,
// and gRPC's threads start only once some server has accepted. Used on the loop.
class GrpcSocket {
 public:
  // A path, with or without unix:// before it.
  GrpcSocket(base::Loop& loop, absl::string_view endpoint);

  // `method` is like "/package.Service/Method". Errors have gRPC's code, and name the method and
  // the socket. A call may reach the server twice. It may outlive this object.
  template <typename Reply, typename Request>
  base::Handle Call(std::string method, const Request& request, absl::Duration timeout,
                    std::function<void(absl::StatusOr<Reply>)> done) {
    const auto reply = std::make_shared<Reply>();
    return CallEncoded(
        {.method = std::move(method),
         .request = request.SerializeAsString(),
         .timeout = timeout,
         .parse = [reply](const std::string& bytes) { return reply->ParseFromString(bytes); }},
        [reply, done = std::move(done)](const absl::Status& status) {
          done(status.ok() ? absl::StatusOr<Reply>(std::move(*reply)) : status);
        });
  }

 private:
  struct Encoded {
    std::string method;
    std::string request;
    absl::Duration timeout;
    std::function<bool(const std::string&)> parse;  // Called off the loop.
  };
  class Peer;

  base::Handle CallEncoded(Encoded call, std::function<void(const absl::Status&)> done);

  base::Loop& loop_;
  std::shared_ptr<Peer> peer_;
};

}  // namespace mooring::kubelet
