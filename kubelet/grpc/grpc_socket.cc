#include "kubelet/grpc/grpc_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <optional>
#include <system_error>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/event/signal.h"
#include "base/fs/files.h"
#include "base/net/url.h"
#include "base/util/descriptor.h"
#include "base/util/try.h"
#include "kube/transport/http2_connection.h"
#include "kube/transport/tcp_stream.h"

namespace mooring::kubelet {
namespace {

constexpr absl::string_view kServerMessage = "mooring/grpc-message";
// Each message follows a byte that says whether it is compressed, and four bytes of length.
constexpr size_t kPrefixSize = 5;
constexpr int kLastStatusCode = static_cast<int>(absl::StatusCode::kUnauthenticated);

using SharedConnection = std::shared_ptr<kube::Connection>;

// A path of over 107 bytes does not fit in a socket's address, and goes through /proc. Blocks.
absl::StatusOr<base::Descriptor> ConnectUnix(const std::string& path) {
  const auto failure = [] { return absl::UnavailableError(std::system_category().message(errno)); };
  const base::Descriptor file(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!file) return failure();
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string name =
      path.size() < sizeof(address.sun_path) ? path : absl::StrCat("/proc/self/fd/", file.get());
  name.copy(address.sun_path, name.size());
  base::Descriptor fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd || connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
    return failure();
  }
  return fd;
}

// Returns the prefix of an uncompressed message of this size.
std::string Prefix(size_t size) {
  return {'\0', static_cast<char>(size >> 24U), static_cast<char>(size >> 16U),
          static_cast<char>(size >> 8U), static_cast<char>(size)};
}

// Returns the status that the fields carry, if any. gRPC and Abseil number their codes alike.
std::optional<absl::Status> FindStatus(const HttpFields& fields) {
  std::optional<absl::StatusCode> code;
  std::string message;
  for (const auto& [name, value] : fields) {
    if (name == "grpc-message") message = base::PercentDecode(value).value_or(value);
    if (name != "grpc-status") continue;
    int number = -1;
    const bool known = absl::SimpleAtoi(value, &number) && number >= 0 && number <= kLastStatusCode;
    code = known ? static_cast<absl::StatusCode>(number) : absl::StatusCode::kUnknown;
  }
  if (!code) return std::nullopt;
  absl::Status status(*code, absl::StrCat(absl::StatusCodeToString(*code), " ", message));
  status.SetPayload(kServerMessage, absl::Cord(message));
  return status;
}

}  // namespace

// The connection that the calls to one socket share.
class GrpcSocket::Peer {
 public:
  using Connected = std::function<void(const absl::StatusOr<SharedConnection>&)>;

  Peer(base::RealLoop& loop, absl::string_view path, size_t reply_limit)
      : loop_(loop), path_(path), reply_limit_(reply_limit) {}

  base::Loop& loop() const { return loop_; }
  const std::string& path() const { return path_; }
  size_t reply_limit() const { return reply_limit_; }
  // Null unless there is a connection that can take another call.
  SharedConnection connection() const {
    return connection_ && connection_->open() && connection_->has_room() ? connection_ : nullptr;
  }

  // Only one attempt runs at a time, so a path on a hung disk takes only one thread.
  base::Handle Connect(Connected done) {
    if (!connecting_) {
      connecting_ = base::Compute(
          loop_, [path = path_] { return ConnectUnix(path); },
          [this](absl::StatusOr<base::Descriptor> socket) { OnConnected(std::move(socket)); });
    }
    return connected_.Subscribe(std::move(done));
  }

  void Discard(const SharedConnection& connection) {
    if (connection == connection_) connection_.reset();
  }

 private:
  void OnConnected(absl::StatusOr<base::Descriptor> socket) {
    connecting_.Reset();
    if (!socket.ok()) return connected_.Emit(socket.status());
    connection_ =
        kube::StartHttp2(loop_, kube::AdoptSocket(loop_, *std::move(socket)), "localhost");
    connected_.Emit(connection_);
  }

  base::RealLoop& loop_;
  const std::string path_;
  const size_t reply_limit_;
  SharedConnection connection_;
  base::Signal<const absl::StatusOr<SharedConnection>&> connected_;
  base::Handle connecting_;
};

class GrpcSocket::RunningCall {
 public:
  RunningCall(std::shared_ptr<Peer> peer, EncodedCall call)
      : peer_(std::move(peer)),
        call_(std::move(call)),
        deadline_(peer_->loop().After(call_.timeout, [this] {
          Finish(
              absl::DeadlineExceededError("no answer in " + absl::FormatDuration(call_.timeout)));
        })) {
    if (SharedConnection kept = peer_->connection()) {
      may_resend_ = true;
      Send(std::move(kept));
    } else {
      Connect();
    }
  }

 private:
  void Connect() {
    step_ = peer_->Connect([this](const absl::StatusOr<SharedConnection>& connection) {
      if (!connection.ok()) return Finish(connection.status());
      Send(*connection);
    });
  }

  void Send(SharedConnection connection) {
    connection_ = std::move(connection);
    step_ = connection_->Send(
        {.method = "POST",
         .target = call_.method,
         .headers = {{"content-type", "application/grpc"}, {"te", "trailers"}},
         .body = Prefix(call_.request.size()) + call_.request},
        {.headers = [this](int status, const HttpFields& fields) { OnHeaders(status, fields); },
         .data = [this](absl::string_view bytes) { OnData(bytes); },
         .done = [this](const absl::Status& status) { OnDone(status); },
         .trailers = [this](const HttpFields& fields) { status_ = FindStatus(fields); }});
  }

  // A server that fails at once puts the status in its headers, and sends nothing more.
  void OnHeaders(int http_status, const HttpFields& fields) {
    status_ = FindStatus(fields);
    if (status_ || http_status == 200) return;
    Finish(absl::UnavailableError(
        absl::StrCat("it answered with HTTP status ", http_status, " and not with gRPC")));
  }

  void OnData(absl::string_view bytes) {
    if (body_.size() + bytes.size() > kPrefixSize + peer_->reply_limit()) {
      return Finish(absl::ResourceExhaustedError(
          absl::StrCat("the reply is larger than ", peer_->reply_limit() >> 20U, " MiB")));
    }
    body_.append(bytes.data(), bytes.size());
  }

  void OnDone(const absl::Status& transport) {
    // The server has closed the kept connection without seeing this call.
    if (absl::IsAborted(transport) && may_resend_) {
      may_resend_ = false;
      peer_->Discard(connection_);
      return Connect();
    }
    if (!transport.ok()) return Finish(absl::UnavailableError(transport.message()));
    if (!status_) return Finish(absl::DataLossError("the reply has no grpc-status"));
    if (!status_->ok()) return Finish(*status_);
    absl::string_view message = body_;
    const bool decoded = message.size() >= kPrefixSize &&
                         absl::ConsumePrefix(&message, Prefix(message.size() - kPrefixSize)) &&
                         call_.parse(message);
    Finish(decoded ? absl::OkStatus() : absl::DataLossError("the reply cannot be decoded"));
  }

  // The callback may destroy this object.
  void Finish(absl::Status status) {
    step_.Reset();
    deadline_.Reset();
    body_ = std::string();
    // Another server may have taken the path by now.
    if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status))
      peer_->Discard(connection_);
    connection_.reset();
    if (!status.ok()) {
      const auto sent = status.GetPayload(kServerMessage);
      status =
          base::Within(absl::StrCat(base::BaseName(call_.method), " on ", peer_->path()), status);
      if (sent) status.SetPayload(kServerMessage, *sent);
    }
    const auto done = std::move(call_.done);
    done(status);
  }

  const std::shared_ptr<Peer> peer_;
  EncodedCall call_;
  SharedConnection connection_;
  bool may_resend_ = false;
  std::optional<absl::Status> status_;
  std::string body_;
  base::Handle deadline_;
  base::Handle step_;
};

GrpcSocket::GrpcSocket(base::RealLoop& loop, absl::string_view endpoint, size_t reply_limit)
    : peer_(std::make_shared<Peer>(loop, absl::StripPrefix(endpoint, "unix://"), reply_limit)) {}

absl::Status ServerError(const absl::Status& error) {
  const auto sent = error.GetPayload(kServerMessage);
  return sent ? absl::Status(error.code(), std::string(*sent)) : error;
}

base::Handle GrpcSocket::CallEncoded(EncodedCall call) {
  return base::Handle::Own(std::make_unique<RunningCall>(peer_, std::move(call)));
}

}  // namespace mooring::kubelet
