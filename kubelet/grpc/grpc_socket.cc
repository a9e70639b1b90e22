#include "kubelet/grpc/grpc_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <optional>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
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

// This is the kubelet's limit for a runtime's reply.
constexpr size_t kMaxReplySize = size_t{16} << 20U;
// Each message follows a byte that says whether it is compressed, and four bytes of length.
constexpr size_t kPrefixSize = 5;
constexpr int kLastStatusCode = static_cast<int>(absl::StatusCode::kUnauthenticated);

using SharedConnection = std::shared_ptr<kube::Connection>;

// Goes through /proc, since a socket's address cannot hold a path of over 107 bytes. Blocks.
absl::StatusOr<base::Descriptor> ConnectUnix(const std::string& path) {
  const auto failure = [] { return absl::UnavailableError(std::system_category().message(errno)); };
  const base::Descriptor file(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!file) return failure();
  sockaddr_un address{.sun_family = AF_UNIX};
  absl::SNPrintF(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", file.get());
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
  return absl::Status(*code, absl::StrCat(absl::StatusCodeToString(*code), " ", message));
}

}  // namespace

// The connection that the calls to one socket share.
class GrpcSocket::Peer {
 public:
  using Connected = std::function<void(const absl::StatusOr<SharedConnection>&)>;

  Peer(base::RealLoop& loop, absl::string_view path) : loop_(loop), path_(path) {}

  base::Loop& loop() const { return loop_; }
  const std::string& path() const { return path_; }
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
    if (body_.size() + bytes.size() > kPrefixSize + kMaxReplySize) {
      return Finish(absl::ResourceExhaustedError("the reply is larger than 16 MiB"));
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
      status =
          base::Within(absl::StrCat(base::BaseName(call_.method), " on ", peer_->path()), status);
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

GrpcSocket::GrpcSocket(base::RealLoop& loop, absl::string_view endpoint)
    : peer_(std::make_shared<Peer>(loop, absl::StripPrefix(endpoint, "unix://"))) {}

base::Handle GrpcSocket::CallEncoded(EncodedCall call) {
  return base::Handle::Own(std::make_unique<RunningCall>(peer_, std::move(call)));
}

}  // namespace mooring::kubelet
