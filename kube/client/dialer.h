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
  Cluster cluster;         // With the CA as last read.
  base::Signal<> changed;  // The cluster has.
  // Endpoints that let us down, the latest last. They are tried after all others, in this order.
  std::vector<std::string> shunned;
  // The last addresses of each host, for when its name does not resolve.
  std::map<std::string, std::vector<std::string>> addresses;

  void Shun(const Endpoint& endpoint);
};

// The wait for a server that cannot be reached.
Wait Unreachable(std::string message);

// Makes a connection, in rounds that each try every address of every server. An attempt that is
// slow is overtaken by the next rather than waited for, and rounds back off to at most 5 s.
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
  // Stops, and forgets the back-off. Until then, even a connection that was made counts towards it.
  void Reset();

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
  base::Backoff backoff_{absl::Milliseconds(200), absl::Seconds(5)};
  base::MonoTime not_before_;
  std::vector<std::unique_ptr<Round>> rounds_;
  base::Handle next_round_;
};

}  // namespace mooring::kube
