#include "base/http/socket_stream.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/tls/client_tls.h"
#include "base/util/try.h"
#include "openssl/bio.h"
#include "openssl/err.h"

namespace mooring::base {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kRecordSize = 16384;

// BoringSSL's own socket BIO calls write(), which can raise SIGPIPE.
BIO* NewSendingBio(const Descriptor& socket) {
  static const BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(0, nullptr);
    BIO_meth_set_write(method, [](BIO* bio, const char* data, int size) {
      const ssize_t sent =
          send(static_cast<const Descriptor*>(BIO_get_data(bio))->get(), data, size, MSG_NOSIGNAL);
      BIO_clear_retry_flags(bio);
      if (sent < 0 && errno == EAGAIN) BIO_set_retry_write(bio);
      return static_cast<int>(sent);
    });
    BIO_meth_set_ctrl(method, [](BIO*, int command, auto argument, void*) -> decltype(argument) {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return method;
  }();
  BIO* bio = BIO_new(kMethod);
  BIO_set_data(bio, const_cast<Descriptor*>(&socket));
  BIO_set_init(bio, 1);
  return bio;
}

// Interprets what recv or send returned.
SocketStream::Progress PlainProgress(ssize_t result, int event) {
  if (result >= 0) return {.bytes = static_cast<size_t>(result)};
  return {.blocked_on = errno == EAGAIN ? event : 0};
}

// Repeats `attempt` until it moves some bytes, and returns how many. Returns 0 if it cannot.
template <typename Attempt>
size_t Retry(int socket, Deadline deadline, Attempt attempt) {
  while (true) {
    const SocketStream::Progress progress = attempt();
    if (progress.blocked_on == 0) return progress.bytes;
    if (!AwaitDescriptor(socket, progress.blocked_on, deadline)) return 0;
  }
}

}  // namespace

Deadline DeadlineIn(absl::Duration timeout) {
  return Clock::now() + absl::ToChronoNanoseconds(
                            std::clamp(timeout, absl::ZeroDuration(), absl::Hours(24 * 3650)));
}

bool AwaitDescriptor(int descriptor, int events, Deadline deadline) {
  pollfd entry{.fd = descriptor, .events = static_cast<int16_t>(events)};
  do {
    const int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (poll(&entry, 1, static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX))) > 0) return true;
  } while (Clock::now() < deadline);
  return false;
}

std::vector<std::string> SocketStream::PeerChain() const {
  const MutexLock lock(mutex_);
  return ssl_ ? base::PeerChain(ssl_.get()) : std::vector<std::string>();
}

size_t SocketStream::TlsBytesRead() const {
  const MutexLock lock(mutex_);
  return ssl_ ? BIO_number_read(SSL_get_rbio(ssl_.get())) : 0;
}

SocketStream::Progress SocketStream::TlsProgress(int result) const {
  if (result > 0) return {.bytes = static_cast<size_t>(result)};
  const int error = SSL_get_error(ssl_.get(), result);
  if (error == SSL_ERROR_WANT_READ) return {.blocked_on = POLLIN};
  return {.blocked_on = error == SSL_ERROR_WANT_WRITE ? POLLOUT : 0};
}

void SocketStream::StartTls(bssl::UniquePtr<SSL> ssl) {
  const MutexLock lock(mutex_);
  ssl_ = std::move(ssl);
  SSL_set_bio(ssl_.get(), BIO_new_socket(socket_.get(), BIO_NOCLOSE), NewSendingBio(socket_));
}

absl::StatusOr<int> SocketStream::TryHandshake() {
  const MutexLock lock(mutex_);
  ERR_clear_error();
  const Progress progress = TlsProgress(SSL_do_handshake(ssl_.get()));
  if (progress.bytes > 0 || progress.blocked_on != 0) return progress.blocked_on;
  if (SSL_get_error(ssl_.get(), -1) == SSL_ERROR_WANT_PRIVATE_KEY_OPERATION) return kNeedsSignature;
  const bssl::UniquePtr<SSL> failed = std::move(ssl_);
  const int reason = ERR_GET_REASON(ERR_peek_error());
  if (reason == 0) return absl::UnavailableError("the connection closed during the TLS handshake");
  if (reason == SSL_R_HTTP_REQUEST) {
    return absl::InvalidArgumentError("this port speaks HTTPS, not plain HTTP");
  }
  if (reason == SSL_R_CERTIFICATE_VERIFY_FAILED) {
    return absl::PermissionDeniedError(ServerCertificateError(failed.get()).message());
  }
  return absl::UnavailableError(absl::StrCat("the TLS handshake failed: ", TlsError()));
}

SignatureWork SocketStream::TakeSignatureWork() {
  const MutexLock lock(mutex_);
  return base::TakeSignatureWork(ssl_.get());
}

void SocketStream::SupplySignature(std::string signature) {
  const MutexLock lock(mutex_);
  base::SupplySignature(ssl_.get(), std::move(signature));
}

SocketStream::Progress SocketStream::TryRead(char* buffer, size_t size) {
  size = std::min(size, kRecordSize);
  const MutexLock lock(mutex_);
  if (!ssl_) return PlainProgress(recv(socket_.get(), buffer, size, 0), POLLIN);
  ERR_clear_error();
  return TlsProgress(SSL_read(ssl_.get(), buffer, static_cast<int>(size)));
}

SocketStream::Progress SocketStream::TryReadInto(std::string& input) {
  std::array<char, kRecordSize> buffer{};
  const Progress progress = TryRead(buffer.data(), buffer.size());
  input.append(buffer.data(), progress.bytes);
  return progress;
}

SocketStream::Progress SocketStream::TryWrite(absl::string_view data) {
  const size_t size = std::min(data.size(), kRecordSize);
  const MutexLock lock(mutex_);
  if (!ssl_) return PlainProgress(send(socket_.get(), data.data(), size, MSG_NOSIGNAL), POLLOUT);
  ERR_clear_error();
  return TlsProgress(SSL_write(ssl_.get(), data.data(), static_cast<int>(size)));
}

void SocketStream::ShutdownWrites() {
  const MutexLock lock(mutex_);
  // If the socket is full, close_notify is lost. HTTP's own framing shows where a response ends.
  if (ssl_) SSL_shutdown(ssl_.get());
  ssl_.reset();
  shutdown(socket_.get(), SHUT_WR);
}

void SocketStream::Interrupt() { shutdown(socket_.get(), SHUT_RDWR); }

void SocketStream::InterruptReads() { shutdown(socket_.get(), SHUT_RD); }

bool SocketStream::Closed() const {
  return AwaitDescriptor(socket_.get(), POLLRDHUP, Clock::now());
}

absl::Status SocketStream::Handshake(bssl::UniquePtr<SSL> ssl, Deadline deadline) {
  StartTls(std::move(ssl));
  while (true) {
    MOORING_ASSIGN(const int event, TryHandshake());
    if (event == 0) return absl::OkStatus();
    if (event == kNeedsSignature) {
      MOORING_ASSIGN(std::string signature, TakeSignatureWork()());
      SupplySignature(std::move(signature));
    } else if (!AwaitDescriptor(socket_.get(), event, deadline)) {
      return absl::DeadlineExceededError("the TLS handshake timed out");
    }
  }
}

size_t SocketStream::Read(char* buffer, size_t size, Deadline deadline) {
  return Retry(socket_.get(), deadline, [&] { return TryRead(buffer, size); });
}

bool SocketStream::ReadInto(std::string& input, Deadline deadline) {
  return Retry(socket_.get(), deadline, [&] { return TryReadInto(input); }) > 0;
}

bool SocketStream::Write(absl::string_view data, absl::Duration stall_timeout) {
  while (!data.empty()) {
    const size_t sent =
        Retry(socket_.get(), DeadlineIn(stall_timeout), [&] { return TryWrite(data); });
    if (sent == 0) {
      Interrupt();
      return false;
    }
    data.remove_prefix(sent);
  }
  return true;
}

}  // namespace mooring::base
