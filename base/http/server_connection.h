#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/http/http_request.h"
#include "base/http/http_server.h"
#include "base/http/socket_stream.h"
#include "base/http/tcp.h"

namespace mooring::base {

// A request as it was read, with the bytes that the client sent after it.
struct ReceivedRequest {
  RequestParser::Result parsed;
  std::string following;
};

// One client of an HttpServer. It is used on the server's thread and never blocks.
//
//   kHandshake -> kReading -> kPending -> kWriting or kInHandler -> kReading or kDraining
//
// If the server's key is in a key store, kHandshake is interrupted by kSigning. In kReading it is
// idle or has part of a request. In kPending the router has the request. In kInHandler another
// thread reads and writes the stream. In kDraining it has sent everything, and discards input until
// the client closes: closing a socket that has unread input would reset the connection, and the
// client could lose the response.
class ServerConnection {
 public:
  enum class State { kHandshake, kSigning, kReading, kPending, kWriting, kInHandler, kDraining };
  // What the server must do after Advance.
  enum class Next { kAwaitReadable, kAwaitWritable, kSign, kCheckPeer, kRoute, kClose };

  // `options` outlives it. On a TLS server without a `pair`, the handshake fails.
  ServerConnection(const HttpServer::Options& options, Accepted accepted,
                   std::shared_ptr<const KeyPair> pair);

  State state() const { return state_; }
  const std::shared_ptr<SocketStream>& stream() const { return stream_; }
  const std::shared_ptr<const Peer>& peer() const { return peer_; }
  // When the server should close the connection, unless it has moved on by then.
  Deadline deadline() const { return deadline_; }
  // These two are as in EvictionCandidate.
  Deadline last_used() const { return last_used_; }
  bool is_new() const { return is_new_; }
  // Roughly how much memory the client's handshake or request takes.
  size_t input_bytes() const { return input_bytes_; }
  // The response body that is being sent, or null. Other connections may share it.
  const std::string* body() const { return body_.get(); }
  size_t body_bytes() const { return body_ ? body_->size() : 0; }

  // Does a bounded amount of whatever the state calls for. Not for kSigning, kPending or
  // kInHandler.
  Next Advance();
  // Gives up the request after Advance has returned kRoute.
  ReceivedRequest TakeRequest();

  // Ends kSigning with the result of the stream's SignatureWork, or with "" if that failed.
  void SupplySignature(std::string signature);

  // These end kPending. `following` is what TakeRequest gave, less whatever a handler has read.
  void Respond(std::string head, std::shared_ptr<const std::string> body, bool keep_alive,
               std::string following);
  void LendToHandler() { Enter(State::kInHandler, absl::InfiniteDuration()); }
  // Ends kInHandler or kWriting.
  void FinishResponse(bool keep_alive, std::string following);

 private:
  void Enter(State state, absl::Duration timeout);
  Next Handshake();
  Next Read();
  Next Write();
  Next Refuse(int status, absl::string_view reason);

  const HttpServer::Options& options_;
  const std::shared_ptr<SocketStream> stream_;
  std::shared_ptr<const Peer> peer_;
  const bool has_certificate_;
  State state_ = State::kReading;
  Deadline deadline_;
  Deadline last_used_ = DeadlineIn(absl::ZeroDuration());
  bool is_new_ = true;

  std::string input_;
  size_t input_bytes_ = 0;
  std::unique_ptr<RequestParser> parser_;  // Null while the connection is idle.
  RequestParser::Result parsed_;

  std::string head_;
  std::shared_ptr<const std::string> body_;
  size_t sent_ = 0;  // Counts the head and then the body.
  bool keep_alive_ = false;
};

}  // namespace mooring::base
