#include "kubelet/control/client.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/util/try.h"
#include "grpcpp/create_channel_posix.h"
#include "kubelet/control/messages.h"
#include "kubelet/control/socket.h"
#include "proto/control.grpc.pb.h"

namespace mooring::kubelet::control {
namespace {

// How long an agent may take to answer, beyond any time that the request itself gives it.
constexpr absl::Duration kTimeout = absl::Seconds(10);

template <typename Request, typename Reply>
absl::StatusOr<Reply> Call(const std::string& root_dir,
                           grpc::Status (v1::Control::Stub::*method)(grpc::ClientContext*,
                                                                     const Request&, Reply*),
                           const Request& request, absl::Duration timeout = kTimeout) {
  MOORING_ASSIGN(base::Descriptor connection, Connect(root_dir));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);  // A pod list can be very large.
  v1::Control::Stub stub(
      grpc::CreateCustomInsecureChannelFromFd("localhost", connection.Release(), arguments));
  grpc::ClientContext context;
  const absl::Time deadline = absl::Now() + timeout;
  context.set_deadline(absl::ToChronoTime(deadline));
  Reply reply;
  const grpc::Status status = (stub.*method)(&context, request, &reply);
  if (status.ok()) return reply;
  if (absl::Now() >= deadline) {
    return absl::DeadlineExceededError(absl::StrCat("the agent on ", SocketPath(root_dir),
                                                    " did not answer within ",
                                                    absl::FormatDuration(timeout)));
  }
  return absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
}

}  // namespace

absl::StatusOr<LiveStatus> GetStatus(const std::string& root_dir) {
  MOORING_ASSIGN(const v1::Status status, Call(root_dir, &v1::Control::Stub::GetStatus, {}));
  return LiveStatus{FromMessage(status), absl::Seconds(status.lease_duration_seconds())};
}

absl::StatusOr<Pods> ListPods(const std::string& root_dir) {
  MOORING_ASSIGN(const v1::PodList list,
                 Call(root_dir, &v1::Control::Stub::ListPods, {}, 2 * kTimeout));
  return Pods{list.json(), list.stale()};
}

absl::StatusOr<CertificateInfo> Rotate(const std::string& root_dir, CertificateKind kind,
                                       absl::Duration timeout) {
  v1::RotateRequest request;
  request.set_kind(kind == CertificateKind::kClient ? v1::RotateRequest::CLIENT
                                                    : v1::RotateRequest::SERVING);
  request.set_timeout_milliseconds(absl::ToInt64Milliseconds(timeout));
  MOORING_ASSIGN(const v1::Certificate certificate,
                 Call(root_dir, &v1::Control::Stub::Rotate, request, timeout + kTimeout));
  return FromMessage(certificate);
}

}  // namespace mooring::kubelet::control
