#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/time/time.h"

namespace mooring::e2e {

// A TCP relay on loopback that makes network faults. It forwards as soon as it is made. Safe on any
// thread.
class Relay {
 public:
  // In front of the API server.
  Relay();
  // Listens on `address` and `port` (0: a new one), and forwards to 127.0.0.1:`target_port`.
  explicit Relay(int target_port, const std::string& address = "127.0.0.1", int port = 0);
  ~Relay();

  int port() const;
  std::string url() const;  // With https.
  int connections() const;  // How many it has ever accepted.
  size_t bytes() const;     // How many it has ever carried, in both directions.

  // Accepts and forwards again, on stalled connections too.
  void Up();
  // Closes every connection and refuses new ones.
  void Down();
  // Closes every connection.
  void Cut();
  // The open connections go silent, without closing. New ones work.
  void Stall();
  // The open connections go silent, and so do new ones.
  void StallAll();
  // The open connections deliver requests, but never another reply. New ones work.
  void LoseReplies();
  // Makes the link slow from now on. Each direction carries `bytes_per_second` (0: no limit), which
  // the connections share packet by packet. A new connection first spends one round trip on TCP's
  // handshake. Bytes that do not fit on the link wait in their sender's socket.
  void Slow(absl::Duration round_trip, int bytes_per_second = 0);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mooring::e2e
