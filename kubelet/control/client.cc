#include "kubelet/control/client.h"

#include <future>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/event/real_loop.h"
#include "base/util/try.h"
#include "kubelet/control/messages.h"
#include "kubelet/control/socket.h"
#include "kubelet/grpc/grpc_socket.h"
#include "proto/control.pb.h"

namespace mooring::kubelet::control {
namespace {

// How long an agent may take to answer, beyond any time that the request itself gives it.
constexpr absl::Duration kTimeout = absl::Seconds(10);
constexpr size_t kReplyLimit = size_t{2047} << 20U;  // A pod list can be very large.

template <typename Reply, typename Request>
absl::StatusOr<Reply> Call(const std::string& root_dir, absl::string_view method,
                           const Request& request, absl::Duration timeout = kTimeout) {
  // This tells an agent that is not running from one that cannot be reached.
  MOORING_TRY(Connect(root_dir).status());
  MOORING_ASSIGN(const auto loop, base::RealLoop::Start({.watch_directories = false}));
  std::promise<absl::StatusOr<Reply>> promise;
  base::Handle call;
  loop->Run([&] {
    call =
        GrpcSocket(*loop, SocketPath(root_dir), kReplyLimit)
            .Call<Reply>(absl::StrCat("/mooring.control.v1.Control/", method), request, timeout,
                         [&](absl::StatusOr<Reply> reply) { promise.set_value(std::move(reply)); });
  });
  absl::StatusOr<Reply> reply = promise.get_future().get();
  loop->Run([&] { call.Reset(); });
  if (reply.ok()) return reply;
  const absl::Status error = ServerError(reply.status());
  if (!absl::IsDeadlineExceeded(error) || error != reply.status()) return error;
  return absl::DeadlineExceededError(absl::StrCat("the agent on ", SocketPath(root_dir),
                                                  " did not answer within ",
                                                  absl::FormatDuration(timeout)));
}

}  // namespace

absl::StatusOr<LiveStatus> GetStatus(const std::string& root_dir) {
  MOORING_ASSIGN(const v1::Status status,
                 Call<v1::Status>(root_dir, "GetStatus", v1::GetStatusRequest()));
  return LiveStatus{FromMessage(status), absl::Seconds(status.lease_duration_seconds())};
}

absl::StatusOr<Pods> ListPods(const std::string& root_dir) {
  MOORING_ASSIGN(const v1::PodList list,
                 Call<v1::PodList>(root_dir, "ListPods", v1::ListPodsRequest(), 2 * kTimeout));
  return Pods{list.json(), list.stale()};
}

absl::StatusOr<CertificateInfo> Rotate(const std::string& root_dir, CertificateKind kind,
                                       absl::Duration timeout) {
  v1::RotateRequest request;
  request.set_kind(kind == CertificateKind::kClient ? v1::RotateRequest::CLIENT
                                                    : v1::RotateRequest::SERVING);
  request.set_timeout_milliseconds(absl::ToInt64Milliseconds(timeout));
  MOORING_ASSIGN(const v1::Certificate certificate,
                 Call<v1::Certificate>(root_dir, "Rotate", request, timeout + kTimeout));
  return FromMessage(certificate);
}

}  // namespace mooring::kubelet::control
