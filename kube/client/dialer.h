#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "kube/client/link.h"
#include "kube/config/kubeconfig.h"
#include "kube/transport/transport.h"
#include "mooring/status.h"

namespace mooring::kube {

// What all the connections of one client know about its cluster.
struct Servers {
  Cluster cluster;         // Its `ca_pem` is the CA file's latest content.
  base::Signal<> changed;  // Emitted when `cluster` changes.
  // Endpoints that have failed us, the latest last. They are tried after all others, in this order.
  std::vector<std::string> deprioritized;
  // The last known addresses of each host, which are used when its name does not resolve.
  std::map<std::string, std::vector<std::string>> addresses;
  RoundTrip round_trip;
  bool has_pings = true;      // Whether the latest connection was HTTP/2.
  bool spare_wanted = false;  // The next attempt sets Dial::with_spare.

  void Deprioritize(const Endpoint& endpoint);
};

// The wait for a server that cannot be reached.
Wait Unreachable(std::string message);

// Makes one connection at a time, in rounds. A round tries every address of every server, and
// starts the next attempt when the previous one fails or has had a head start of 1 s. The first
// attempt to finish its handshake wins. An attempt times out only when it stops making progress.
//
// Rounds back off from 200 ms to 5 s. A new round starts after 5 s even if the last is unfinished,
// so that lost packets cannot hide a server that has come back.
class Dialer {
 public:
  struct Callbacks {
    std::function<void(std::shared_ptr<Link>)> connected;
    std::function<void(const Wait&)> round_failed;
  };

  Dialer(base::Loop& loop, Transport& transport, Servers& servers, Callbacks callbacks);
  Dialer(const Dialer&) = delete;
  Dialer& operator=(const Dialer&) = delete;
  ~Dialer();

  // Dials until it connects. Does nothing if it is dialling already.
  void Start(std::shared_ptr<const base::KeyPair> pair);
  // Stops dialling, and forgets the back-off.
  void Stop();
  // Forgets the back-off. Connecting does not, because a server may close each connection at once.
  void ResetBackoff();

  bool dialling() const { return static_cast<bool>(next_round_); }
  // Whether the last round that connected had other endpoints to try.
  bool has_alternatives() const { return has_alternatives_; }

 private:
  class Round;

  void BeginRound();
  void OnConnected(Endpoint endpoint, std::unique_ptr<Connection> connection, bool alternatives);
  void OnFailed(const Round& round, const Wait& wait);

  base::Loop& loop_;
  Transport& transport_;
  Servers& servers_;
  const Callbacks callbacks_;
  std::shared_ptr<const base::KeyPair> pair_;
  bool has_alternatives_ = false;
  bool last_round_timed_out_ = false;
  base::Backoff backoff_{absl::Milliseconds(200), absl::Seconds(5)};
  base::MonoTime not_before_;
  std::vector<std::unique_ptr<Round>> rounds_;
  base::Handle next_round_;
};

}  // namespace mooring::kube
