#include "base/http/server_connection.h"

#include <poll.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/http/server_exchange.h"

namespace mooring::base {
namespace {

using Next = ServerConnection::Next;

constexpr absl::Duration kDrainTimeout = absl::Seconds(5);
// After this many writes the other connections get a turn.
constexpr int kWritesPerTurn = 16;

Next AwaitEvent(int event) {
  if (event == 0) return Next::kClose;
  return event == POLLIN ? Next::kAwaitReadable : Next::kAwaitWritable;
}

}  // namespace

ServerConnection::ServerConnection(const HttpServer::Options& options, Accepted accepted,
                                   std::shared_ptr<const KeyPair> pair)
    : options_(options),
      stream_(std::make_shared<SocketStream>(std::move(accepted.socket))),
      peer_(std::make_shared<const Peer>(Peer{.address = std::move(accepted.address)})),
      has_certificate_(pair != nullptr) {
  Enter(options.tls ? State::kHandshake : State::kReading, options.request_timeout);
  if (!options.tls) return;
  bssl::UniquePtr<SSL> ssl(SSL_new(options.tls.get()));
  SSL_set_accept_state(ssl.get());
  // If TLS rejects the pair, the handshake fails for want of a certificate, and that is logged.
  if (pair) UseKeyPair(ssl.get(), std::move(pair)).IgnoreError();
  stream_->StartTls(std::move(ssl));
}

void ServerConnection::Enter(State state, absl::Duration timeout) {
  state_ = state;
  deadline_ = DeadlineIn(timeout);
}

Next ServerConnection::Advance() {
  if (state_ == State::kHandshake) return Handshake();
  if (state_ == State::kReading) return Read();
  if (state_ == State::kWriting) return Write();
  std::string discarded;
  const SocketStream::Progress progress = stream_->TryReadInto(discarded);
  return progress.bytes > 0 ? Next::kAwaitReadable : AwaitEvent(progress.blocked_on);
}

Next ServerConnection::Handshake() {
  const absl::StatusOr<int> event = stream_->TryHandshake();
  if (absl::IsInvalidArgument(event.status())) return Refuse(400, event.status().message());
  if (!event.ok()) {
    options_.log.Verbose(
        3, "A client's TLS handshake failed",
        {{"client", peer_->address},
         {"err", has_certificate_ ? event.status().message() : "there is no serving certificate"}});
    FinishResponse(false, "");  // The client should get to read the alert.
    return Next::kAwaitReadable;
  }
  input_bytes_ = stream_->TlsBytesRead();
  if (*event == SocketStream::kNeedsSignature) {
    state_ = State::kSigning;
    return Next::kSign;
  }
  if (*event != 0) return AwaitEvent(*event);
  peer_ = std::make_shared<const Peer>(Peer{peer_->address, stream_->PeerChain()});
  Enter(State::kReading, options_.request_timeout);
  return Next::kCheckPeer;
}

void ServerConnection::SupplySignature(std::string signature) {
  stream_->SupplySignature(std::move(signature));
  state_ = State::kHandshake;
}

Next ServerConnection::Read() {
  // A pipelined request may be in input_ already, and then nothing more should be read.
  if (parser_ || input_.empty()) {
    const SocketStream::Progress progress = stream_->TryReadInto(input_);
    if (progress.bytes == 0) return AwaitEvent(progress.blocked_on);
  }
  if (!parser_) {
    parser_ = std::make_unique<RequestParser>();
    if (!is_new_) Enter(State::kReading, options_.request_timeout);
  }
  RequestParser::Result& parsed = parser_->Consume(input_);
  if (parsed.refusal != 0) return Refuse(parsed.refusal, parsed.reason);
  input_bytes_ = input_.capacity() + MemoryUsed(parsed.request);
  // TLS and the Peer each keep a copy of the client's certificates.
  for (const std::string& certificate : peer_->chain) input_bytes_ += 2 * certificate.size();
  if (!parsed.done) return Next::kAwaitReadable;
  parsed_ = std::move(parsed);
  parser_.reset();
  if (!is_new_) last_used_ = DeadlineIn(absl::ZeroDuration());
  Enter(State::kPending, absl::InfiniteDuration());
  return Next::kRoute;
}

ReceivedRequest ServerConnection::TakeRequest() {
  ReceivedRequest received{.parsed = std::move(parsed_)};
  received.following.swap(input_);
  received.following.shrink_to_fit();
  return received;
}

Next ServerConnection::Refuse(int status, absl::string_view reason) {
  const std::string body = absl::StrCat(reason, "\n");
  parser_.reset();
  Respond(ResponseHead(status, "text/plain", body.size(), false) + body, nullptr, false, "");
  return Write();
}

void ServerConnection::Respond(std::string head, std::shared_ptr<const std::string> body,
                               bool keep_alive, std::string following) {
  head_ = std::move(head);
  body_ = std::move(body);
  sent_ = 0;
  keep_alive_ = keep_alive;
  input_.swap(following);
  input_bytes_ = input_.capacity();
  is_new_ = false;
  last_used_ = DeadlineIn(absl::ZeroDuration());
  Enter(State::kWriting, kResponseStallTimeout);
}

Next ServerConnection::Write() {
  for (int i = 0; i < kWritesPerTurn; ++i) {
    const absl::string_view body = body_ ? absl::string_view(*body_) : absl::string_view();
    const absl::string_view rest = sent_ < head_.size() ? absl::string_view(head_).substr(sent_)
                                                        : body.substr(sent_ - head_.size());
    if (rest.empty()) {
      FinishResponse(keep_alive_, std::move(input_));
      return Advance();
    }
    const SocketStream::Progress progress = stream_->TryWrite(rest);
    if (progress.bytes == 0) return AwaitEvent(progress.blocked_on);
    sent_ += progress.bytes;
    deadline_ = DeadlineIn(kResponseStallTimeout);
  }
  return Next::kAwaitWritable;
}

void ServerConnection::FinishResponse(bool keep_alive, std::string following) {
  std::string().swap(head_);
  body_.reset();
  is_new_ = false;
  last_used_ = DeadlineIn(absl::ZeroDuration());
  if (keep_alive) {
    input_.swap(following);
    Enter(State::kReading, options_.idle_timeout);
  } else {
    stream_->ShutdownWrites();
    Enter(State::kDraining, kDrainTimeout);
  }
  input_bytes_ = input_.capacity();
}

}  // namespace mooring::base
