#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kubelet/streams/connection.h"
#include "mooring/http.h"

namespace mooring::kubelet::streams {

// The server's side of a WebSocket. One thread may Read while any others Send.
class WebSocket {
 public:
  // A part of a message. Messages are never held whole, so they may have any size.
  struct Piece {
    absl::string_view data;  // It is valid until the next Read.
    bool first = false;      // It begins a message.
  };

  // Checks the handshake and answers it with `protocol`. After an error nothing has been sent.
  static absl::StatusOr<std::unique_ptr<WebSocket>> Accept(std::shared_ptr<Connection> connection,
                                                           const HttpRequest& request,
                                                           const std::string& protocol);
  virtual ~WebSocket() = default;

  // Returns a piece that is not empty, or nothing at the end of the connection. It answers pings.
  virtual std::optional<Piece> Read() = 0;
  // Sends a binary message.
  virtual bool Send(absl::string_view message) = 0;
  // Begins the closing handshake. Read ends when the client has answered.
  virtual void SendClose() = 0;
};

}  // namespace mooring::kubelet::streams
