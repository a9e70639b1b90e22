#include "kube/client/link.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace mooring::kube {
namespace {

// A node's heartbeats keep its link from being idle, so it sends no pings while all is well.
constexpr absl::Duration kIdle = absl::Seconds(30);
// Together these are under a request's usual timeout, so its retry finds a new connection.
constexpr absl::Duration kPatience = absl::Seconds(2);
constexpr absl::Duration kPingTimeout = absl::Seconds(6);

}  // namespace

std::string Endpoint::ToString() const {
  if (address.empty() || address == server.host) return server.ToString();
  return absl::StrCat(server.ToString(), " at ", address);
}

Link::Link(base::Loop& loop, Endpoint endpoint, std::unique_ptr<Connection> connection)
    : loop_(loop),
      endpoint_(std::move(endpoint)),
      connection_(std::move(connection)),
      last_heard_(loop.Mono()) {
  CheckWhenIdle();
}

base::Handle Link::Send(WireRequest request, WireReader reader) {
  if (!std::exchange(expecting_, true)) timer_ = loop_.After(kPatience, [this] { Ping(); });
  return connection_->Send(std::move(request), std::move(reader));
}

void Link::Heard() {
  last_heard_ = loop_.Mono();
  if (!std::exchange(expecting_, false)) return;
  ping_.Reset();
  CheckWhenIdle();
}

void Link::CheckWhenIdle() {
  const absl::Duration left = kIdle - (loop_.Mono() - last_heard_);
  if (left <= absl::ZeroDuration()) return Ping();
  timer_ = loop_.After(left, [this] { CheckWhenIdle(); });
}

void Link::Ping() {
  expecting_ = true;
  ping_ = connection_->Ping([this] { Heard(); });
  timer_ = loop_.After(kPingTimeout, [this] {
    ended_.Emit(absl::UnavailableError("the connection stalled: a ping got no answer"));
  });
}

}  // namespace mooring::kube
