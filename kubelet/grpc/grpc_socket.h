#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/event/handle.h"
#include "base/event/real_loop.h"

namespace mooring::kubelet {

// Makes unary gRPC calls to a server on a Unix socket, and connects whenever it has to. It speaks
// the protocol over Mooring's own HTTP/2 client, because the gRPC library keeps ten threads and
// aborts the process if it cannot start them. Copies share one connection. Used on the loop.
class GrpcSocket {
 public:
  // This is the kubelet's limit for a runtime's reply.
  static constexpr size_t kDefaultReplyLimit = size_t{16} << 20U;

  // `endpoint` is a path, with or without unix:// before it. `reply_limit` is a whole number of
  // MiB.
  GrpcSocket(base::RealLoop& loop, absl::string_view endpoint,
             size_t reply_limit = kDefaultReplyLimit);

  // `method` is like "/package.Service/Method". An error has gRPC's code, and names the method and
  // the socket. The call may outlive this object.
  template <typename Reply, typename Request>
  base::Handle Call(std::string method, const Request& request, absl::Duration timeout,
                    std::function<void(absl::StatusOr<Reply>)> done) {
    const auto reply = std::make_shared<Reply>();
    return CallEncoded({.method = std::move(method),
                        .request = request.SerializeAsString(),
                        .timeout = timeout,
                        .parse =
                            [reply](absl::string_view bytes) {
                              return reply->ParseFromArray(bytes.data(),
                                                           static_cast<int>(bytes.size()));
                            },
                        .done =
                            [reply, done = std::move(done)](const absl::Status& status) {
                              done(status.ok() ? absl::StatusOr<Reply>(std::move(*reply)) : status);
                            }});
  }

 private:
  struct EncodedCall {
    std::string method;
    std::string request;
    absl::Duration timeout;
    std::function<bool(absl::string_view)> parse;
    std::function<void(const absl::Status&)> done;
  };
  class Peer;
  class RunningCall;

  base::Handle CallEncoded(EncodedCall call);

  std::shared_ptr<Peer> peer_;
};

// Returns the error of a call as the server sent it, or unchanged if it is not the server's.
absl::Status ServerError(const absl::Status& error);

}  // namespace mooring::kubelet
