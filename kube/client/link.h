#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/event/signal.h"
#include "base/net/url.h"
#include "kube/transport/transport.h"

namespace mooring::kube {

// One address of one server.
struct Endpoint {
  base::Url server;
  std::string address;  // Empty when going through a proxy.

  // For messages, and to tell endpoints apart.
  std::string ToString() const;
};

// An estimate of the network's round-trip time.
class RoundTrip {
 public:
  absl::Duration get() const { return estimate_; }

  // A handshake or a ping takes the server no time, so it replaces the estimate.
  void Measure(absl::Duration sample) { estimate_ = std::min(sample, absl::Seconds(30)); }
  // The time to a reply includes the server's work, so it can only lower the estimate.
  void LowerTo(absl::Duration sample) { estimate_ = std::min(estimate_, sample); }

 private:
  absl::Duration estimate_;
};

// A Connection that notices when it stalls, and measures the round trip.
//
// It sends a ping when a request is followed by 2 s of silence, or after 30 s of silence in any
// case. It has stalled if 6 s more pass without a byte from the server. The first and the last of
// these times grow with the round trip. Any byte counts, so a ping that waits behind a large reply
// does no harm. HTTP/1.1 has no pings: there, only a request's timeout reveals a stall.
//
// Its channel and its requests in flight share it, so it closes when it has been replaced and its
// last request has ended.
class Link {
 public:
  // `round_trip` outlives it.
  Link(base::Loop& loop, RoundTrip& round_trip, Endpoint endpoint,
       std::unique_ptr<Connection> connection);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  const Endpoint& endpoint() const { return endpoint_; }
  const Connection& connection() const { return *connection_; }
  int in_flight() const { return in_flight_; }
  // How long it has had no request in flight.
  absl::Duration unused_for() const;

  // Destroy the handle before the link.
  base::Handle Send(WireRequest request, WireReader reader);
  // Calls back once everything that is now on its way from the server has arrived. HTTP/2 only.
  base::Handle AwaitBacklog(std::function<void()> arrived);

  // Tells subscribers that it takes no new request.
  void Retire() { ended_.Emit(absl::OkStatus()); }
  // Called with OK on Retire, and with an error once it has stalled.
  base::Handle OnEnd(std::function<void(const absl::Status&)> callback) {
    return ended_.Subscribe(std::move(callback));
  }
  // Called when the handle of a request is destroyed, which may make room for another request.
  base::Handle OnRelease(std::function<void()> callback) {
    return released_.Subscribe(std::move(callback));
  }

 private:
  bool awaiting_bytes() const;
  void ScheduleCheck();
  base::MonoTime NextCheck() const;
  void Check();
  void Ping();

  base::Loop& loop_;
  RoundTrip& round_trip_;
  const Endpoint endpoint_;
  const std::unique_ptr<Connection> connection_;
  int in_flight_ = 0;
  base::MonoTime last_used_;
  // When the first request since the server's last byte was sent.
  std::optional<base::MonoTime> request_sent_;
  // When the ping that is in flight was sent.
  std::optional<base::MonoTime> ping_sent_;
  base::Signal<const absl::Status&> ended_;
  base::Signal<> released_;
  base::Handle check_;
  base::Handle ping_;
};

}  // namespace mooring::kube
