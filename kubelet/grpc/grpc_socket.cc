#include "kubelet/grpc/grpc_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <mutex>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/fs/files.h"
#include "base/util/descriptor.h"
#include "base/util/try.h"
#include "grpc/grpc.h"
#include "grpcpp/create_channel_posix.h"
#include "grpcpp/generic/generic_stub.h"

namespace mooring::kubelet {
namespace {

// The kubelet's limit for a runtime's reply.
constexpr int kMaxReplySize = 16 << 20;

using Channel = std::shared_ptr<grpc::Channel>;

// gRPC's own dialling would back off for minutes, and cannot take a path of over 107 bytes.
absl::StatusOr<Channel> Connect(const std::string& path) {
  const auto failure = [] { return absl::UnavailableError(std::system_category().message(errno)); };
  const base::Descriptor file(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!file) return failure();
  sockaddr_un address{.sun_family = AF_UNIX};
  absl::SNPrintF(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", file.get());
  base::Descriptor fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd || connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
    return failure();
  }
  // For good: else the last channel to go would stop gRPC's threads, and might do so on the loop.
  static std::once_flag started;
  std::call_once(started, grpc_init);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxReplySize);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  return grpc::CreateCustomInsecureChannelFromFd("localhost", fd.Release(), arguments);
}

// Lets the loop end a call that another thread is waiting for.
class Canceller {
 public:
  std::shared_ptr<grpc::ClientContext> NewContext() {
    const auto context = std::make_shared<grpc::ClientContext>();
    const std::lock_guard lock(mutex_);
    context_ = context;
    if (cancelled_) context->TryCancel();
    return context;
  }

  void Cancel() {
    const std::lock_guard lock(mutex_);
    cancelled_ = true;
    if (const auto context = context_.lock()) context->TryCancel();
  }

 private:
  std::mutex mutex_;
  bool cancelled_ = false;
  std::weak_ptr<grpc::ClientContext> context_;
};

}  // namespace

// Safe on any thread.
class GrpcSocket::Peer {
 public:
  explicit Peer(absl::string_view path) : path_(path) {}

  // Blocks.
  absl::Status Call(const Encoded& call, Canceller& canceller) {
    const absl::Status status = CallOnAnyChannel(call, canceller);
    if (status.ok()) return status;
    return base::Within(absl::StrCat(base::BaseName(call.method), " on ", path_), status);
  }

 private:
  absl::Status CallOnAnyChannel(const Encoded& call, Canceller& canceller) {
    if (const Channel kept = Kept()) {
      // Unavailable may mean only that the server has restarted since the last call.
      absl::Status status = CallOn(kept, call, canceller);
      if (!absl::IsUnavailable(status)) return status;
    }
    MOORING_ASSIGN(const Channel channel, Connect(path_));
    Keep(channel);
    return CallOn(channel, call, canceller);
  }

  absl::Status CallOn(const Channel& channel, const Encoded& call, Canceller& canceller) {
    grpc::CompletionQueue queue;
    const std::shared_ptr<grpc::ClientContext> context = canceller.NewContext();
    context->set_deadline(absl::ToChronoTime(absl::Now() + call.timeout));
    const grpc::Slice request(call.request);
    grpc::ByteBuffer reply;
    grpc::Status status;
    const auto reader = grpc::GenericStub(channel).PrepareUnaryCall(
        context.get(), call.method, grpc::ByteBuffer(&request, 1), &queue);
    reader->StartCall();
    reader->Finish(&reply, &status, &queue);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);

    const auto code = static_cast<absl::StatusCode>(status.error_code());
    // Another server may have the path by now.
    if (code == absl::StatusCode::kUnavailable || code == absl::StatusCode::kDeadlineExceeded) {
      Keep(nullptr);
    }
    if (code == absl::StatusCode::kDeadlineExceeded) {
      return {code, "no answer in " + absl::FormatDuration(call.timeout)};
    }
    if (!status.ok())
      return {code, absl::StrCat(absl::StatusCodeToString(code), " ", status.error_message())};
    grpc::Slice bytes;
    if (reply.DumpToSingleSlice(&bytes).ok() && call.parse({bytes.begin(), bytes.end()})) return {};
    return absl::DataLossError("the reply cannot be decoded");
  }

  Channel Kept() {
    const std::lock_guard lock(mutex_);
    return channel_;
  }

  void Keep(Channel channel) {
    const std::lock_guard lock(mutex_);
    channel_.swap(channel);
  }

  const std::string path_;
  std::mutex mutex_;
  Channel channel_;
};

GrpcSocket::GrpcSocket(base::Loop& loop, absl::string_view endpoint)
    : loop_(loop), peer_(std::make_shared<Peer>(absl::StripPrefix(endpoint, "unix://"))) {}

base::Handle GrpcSocket::CallEncoded(Encoded call, std::function<void(const absl::Status&)> done) {
  const auto canceller = std::make_shared<Canceller>();
  auto work = std::make_shared<base::Handle>(base::Compute(
      loop_,
      [peer = peer_, call = std::move(call), canceller] { return peer->Call(call, *canceller); },
      std::move(done)));
  return base::Handle([work = std::move(work), canceller] { canceller->Cancel(); });
}

}  // namespace mooring::kubelet
