#include "base/http/socket_stream.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "openssl/bio.h"
#include "openssl/err.h"
#include "openssl/pool.h"

namespace mooring::base {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kRecordSize = 16384;

// BoringSSL's own socket BIO writes in the way that raises SIGPIPE.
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

// Repeats a system call while it would block. Returns its positive result, or 0.
template <typename Call>
size_t Retry(int socket, int events, Deadline deadline, Call call) {
  while (true) {
    const ssize_t result = call();
    if (result >= 0) return result;
    if (errno != EAGAIN || !AwaitDescriptor(socket, events, deadline)) return 0;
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

template <typename Call>
int SocketStream::Drive(Deadline deadline, Call call) {
  while (true) {
    std::unique_lock lock(mutex_);
    ERR_clear_error();
    const int result = call();
    if (result > 0) return result;
    const int error = SSL_get_error(ssl_.get(), result);
    lock.unlock();
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) return 0;
    if (!AwaitDescriptor(socket_.get(), error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline))
      return 0;
  }
}

absl::Status SocketStream::Handshake(bssl::UniquePtr<SSL> ssl, Deadline deadline) {
  ssl_ = std::move(ssl);
  SSL_set_bio(ssl_.get(), BIO_new_socket(socket_.get(), BIO_NOCLOSE), NewSendingBio(socket_));
  if (Drive(deadline, [&] { return SSL_do_handshake(ssl_.get()); }) > 0) return absl::OkStatus();
  const bssl::UniquePtr<SSL> failed = std::move(ssl_);
  const int reason = ERR_GET_REASON(ERR_peek_error());
  if (reason == 0) {
    return Clock::now() < deadline
               ? absl::UnavailableError("the connection closed during the TLS handshake")
               : absl::DeadlineExceededError("the TLS handshake timed out");
  }
  if (reason == SSL_R_HTTP_REQUEST)
    return absl::InvalidArgumentError("this port speaks HTTPS, not plain HTTP");
  if (reason == SSL_R_CERTIFICATE_VERIFY_FAILED) {
    return absl::PermissionDeniedError(
        absl::StrCat("its certificate is not trusted: ",
                     X509_verify_cert_error_string(SSL_get_verify_result(failed.get()))));
  }
  return absl::UnavailableError(absl::StrCat("the TLS handshake failed: ", TlsError()));
}

std::vector<std::string> SocketStream::PeerChain() const {
  std::vector<std::string> chain;
  if (!ssl_) return chain;
  for (const CRYPTO_BUFFER* der : SSL_get0_peer_certificates(ssl_.get())) {
    chain.emplace_back(Text(CRYPTO_BUFFER_data(der), CRYPTO_BUFFER_len(der)));
  }
  return chain;
}

size_t SocketStream::Read(char* buffer, size_t size, Deadline deadline) {
  size = std::min(size, kRecordSize);
  if (ssl_)
    return Drive(deadline, [&] { return SSL_read(ssl_.get(), buffer, static_cast<int>(size)); });
  return Retry(socket_.get(), POLLIN, deadline,
               [&] { return recv(socket_.get(), buffer, size, 0); });
}

bool SocketStream::ReadInto(std::string& input, Deadline deadline) {
  std::array<char, kRecordSize> buffer{};
  const size_t size = Read(buffer.data(), buffer.size(), deadline);
  input.append(buffer.data(), size);
  return size > 0;
}

bool SocketStream::Write(absl::string_view data, absl::Duration patience) {
  while (!data.empty()) {
    const size_t size = std::min(data.size(), kRecordSize);
    const Deadline deadline = DeadlineIn(patience);
    const size_t sent =
        ssl_ ? Drive(deadline,
                     [&] { return SSL_write(ssl_.get(), data.data(), static_cast<int>(size)); })
             : Retry(socket_.get(), POLLOUT, deadline,
                     [&] { return send(socket_.get(), data.data(), size, MSG_NOSIGNAL); });
    if (sent == 0) {
      Interrupt();
      return false;
    }
    data.remove_prefix(sent);
  }
  return true;
}

void SocketStream::Finish(Deadline deadline) {
  if (ssl_) Drive(deadline, [&] { return SSL_shutdown(ssl_.get()); });
  shutdown(socket_.get(), SHUT_WR);
  std::array<char, kRecordSize> unread{};
  const auto discard = [&] { return recv(socket_.get(), unread.data(), unread.size(), 0); };
  while (Clock::now() < deadline && Retry(socket_.get(), POLLIN, deadline, discard) > 0) {
  }
}

void SocketStream::Interrupt() { shutdown(socket_.get(), SHUT_RDWR); }

bool SocketStream::Closed() const {
  return AwaitDescriptor(socket_.get(), POLLRDHUP, Clock::now());
}

}  // namespace mooring::base
