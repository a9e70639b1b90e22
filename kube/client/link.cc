#include "kube/client/link.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "kube/client/client.h"

namespace mooring::kube {
namespace {

// A node's heartbeats keep its link from being idle, so it sends no pings while all is well.
constexpr absl::Duration kIdlePingDelay = absl::Seconds(30);
// Together these are under a request's usual timeout, so its retry finds a new connection.
constexpr absl::Duration kRequestPingDelay = absl::Seconds(2);
constexpr absl::Duration kPingTimeout = absl::Seconds(6);

}  // namespace

std::string Endpoint::ToString() const {
  if (address.empty() || address == server.host) return server.ToString();
  return absl::StrCat(server.ToString(), " at ", address);
}

Link::Link(base::Loop& loop, RoundTrip& round_trip, Endpoint endpoint,
           std::unique_ptr<Connection> connection)
    : loop_(loop),
      round_trip_(round_trip),
      endpoint_(std::move(endpoint)),
      connection_(std::move(connection)),
      last_used_(loop.Mono()) {
  ScheduleCheck();
}

absl::Duration Link::unused_for() const {
  return in_flight_ > 0 ? absl::ZeroDuration() : loop_.Mono() - last_used_;
}

base::Handle Link::Send(WireRequest request, WireReader reader) {
  if (!awaiting_bytes()) {
    request_sent_ = loop_.Mono();
    ScheduleCheck();
  }
  reader.headers = [this, sent = loop_.Mono(), next = std::move(reader.headers)](
                       int status, const HttpFields& headers) {
    round_trip_.LowerTo(loop_.Mono() - sent);
    // Moving the timer now saves an idle node one wake-up for each heartbeat.
    ScheduleCheck();
    next(status, headers);
  };
  ++in_flight_;
  auto sending =
      std::make_shared<base::Handle>(connection_->Send(std::move(request), std::move(reader)));
  return base::Handle([this, sending] {
    sending->Reset();
    --in_flight_;
    last_used_ = loop_.Mono();
    released_.Emit();
  });
}

base::Handle Link::AwaitBacklog(std::function<void()> arrived) {
  // The link's own ping makes it notice if the backlog stops arriving.
  if (!ping_sent_) Ping();
  return connection_->Ping(std::move(arrived));
}

bool Link::awaiting_bytes() const {
  return request_sent_ && connection_->last_received() <= *request_sent_;
}

base::MonoTime Link::NextCheck() const {
  const base::MonoTime received = connection_->last_received();
  if (ping_sent_) {
    return std::max(*ping_sent_, received) + kPingTimeout +
           (kRoundTripsPerRequest - 1) * round_trip_.get();
  }
  if (awaiting_bytes()) return *request_sent_ + kRequestPingDelay + round_trip_.get();
  return received + kIdlePingDelay;
}

void Link::ScheduleCheck() {
  if (!connection_->multiplexed()) return;
  check_ = loop_.After(NextCheck() - loop_.Mono(), [this] { Check(); });
}

void Link::Check() {
  if (loop_.Mono() < NextCheck()) return ScheduleCheck();
  if (!ping_sent_) return Ping();
  ended_.Emit(absl::UnavailableError("the connection stalled: a ping got no answer"));
}

void Link::Ping() {
  const base::MonoTime sent = loop_.Mono();
  ping_sent_ = sent;
  ping_ = connection_->Ping([this, sent] {
    round_trip_.Measure(loop_.Mono() - sent);
    ping_sent_.reset();
    ScheduleCheck();
  });
  ScheduleCheck();
}

}  // namespace mooring::kube
