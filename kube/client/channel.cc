#include "kube/client/channel.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"

namespace mooring::kube {
namespace {

constexpr int kMaxStrikes = 3;
// One kind of request can fail on every server, as behind a broken webhook. That must not keep a
// client, or a fleet of them, reconnecting.
constexpr absl::Duration kLeaveInterval = absl::Minutes(1);

}  // namespace

bool SamePair(const base::KeyPair* a, const base::KeyPair* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return std::equal(a->chain.begin(), a->chain.end(), b->chain.begin(), b->chain.end(),
                    [](const auto& x, const auto& y) { return x.der == y.der; });
}

Channel::Channel(base::Env& env, Transport& transport, Servers& servers, Credential credential)
    : env_(env),
      servers_(servers),
      authenticator_(env, servers.cluster, std::move(credential),
                     {.refreshed = [this] { OnRefreshed(); },
                      .failed = [this](const Wait& wait) { Fail(wait); }}),
      dialer_(env.loop, transport, servers,
              {.connected = [this](std::shared_ptr<Link> link) { OnConnected(std::move(link)); },
               .round_failed = [this](const Wait& wait) { Fail(wait); }}),
      pair_(authenticator_.secrets().pair),
      servers_changed_(servers.changed.Subscribe([this] { Restart(); })) {}

Channel::~Channel() { Restart(); }

std::shared_ptr<Link> Channel::Acquire() {
  if (!authenticator_.Prepare()) return nullptr;
  if (link_ && !link_->open()) DropLink();
  if (!link_) dialer_.Start(pair_);
  return link_;
}

void Channel::Answered(const Link& link, int http_status, const std::string& token) {
  if (http_status == 401) authenticator_.Rejected(token);
  if (&link != link_.get()) return;
  if (!std::exchange(record_.answered, true)) dialer_.Reset();
  if (http_status >= 500) return Strike(1, absl::StrCat("HTTP ", http_status));
  record_.served = true;
  in_doubt_ = false;
  // It may be only this server that has a stale client CA, or too much to do. kube-apiserver
  // follows a 401 with GOAWAY, so strikes alone would never add up.
  if (http_status == 401) servers_.Shun(link.endpoint());
  if ((http_status == 401 || http_status == 429) && dialer_.has_alternatives())
    return Strike(1, absl::StrCat("HTTP ", http_status));
  record_.strikes = 0;
}

void Channel::TimedOut(const Link& link) {
  // Where there is somewhere else to go, a second timeout would cost the node its Lease.
  if (&link == link_.get()) Strike(dialer_.has_alternatives() ? kMaxStrikes : 2, "a timeout");
}

void Channel::Broke(const Link& link, const absl::Status& status) {
  if (&link != link_.get() || link.open()) return;
  if (!record_.answered) {
    in_doubt_ = true;
    servers_.Shun(link.endpoint());
    Report(Unreachable(absl::StrCat(link.endpoint().ToString(), ": ", status.message())));
  }
  DropLink();
}

void Channel::OnConnected(std::shared_ptr<Link> link) {
  env_.log.Verbose(2, "Connected to the API server", {{"endpoint", link->endpoint().ToString()}});
  link_ = std::move(link);
  record_ = {};
  url_ = link_->endpoint().server.ToString();
  link_end_ = link_->OnEnd([this](const absl::Status& status) { OnStalled(status); });
  settled_.Emit(absl::OkStatus());
  if (!in_doubt_ && observer_.connected) observer_.connected();
}

void Channel::OnRefreshed() {
  if (SamePair(pair_.get(), authenticator_.secrets().pair.get())) {
    return settled_.Emit(absl::OkStatus());
  }
  pair_ = authenticator_.secrets().pair;
  Restart();
}

void Channel::OnStalled(const absl::Status& status) {
  // Not retired: its requests are about to hear of the stall themselves.
  link_end_.Reset();
  const std::shared_ptr<Link> link = std::move(link_);
  if (!link->open()) return;
  servers_.Shun(link->endpoint());
  in_doubt_ = !record_.answered;
  Report(Unreachable(absl::StrCat(link->endpoint().ToString(), ": ", status.message())));
  dialer_.Start(pair_);
}

void Channel::Strike(int count, absl::string_view what) {
  record_.strikes += count;
  if (record_.strikes < kMaxStrikes) return;
  const std::string endpoint = link_->endpoint().ToString();
  if (!record_.served) {
    in_doubt_ = true;
    Report({.reason = base::Reason("ApiServerFailing"),
            .message = absl::StrCat(endpoint, " fails every request, the last with ", what),
            .remedy = "check the API server and its etcd: kubectl get --raw '/readyz?verbose'"});
  }
  // Even a single address may be a load balancer, with a better server behind it.
  if (record_.served || !dialer_.has_alternatives()) {
    if (last_left_ && env_.loop.Mono() - *last_left_ < kLeaveInterval) return;
    last_left_ = env_.loop.Mono();
  }
  env_.log.Verbose(record_.served ? 0 : 2, "Leaving an API server that keeps failing",
                   {{"endpoint", endpoint}, {"last", what}});
  servers_.Shun(link_->endpoint());
  DropLink();
}

void Channel::Fail(const Wait& wait) {
  settled_.Emit(absl::UnavailableError(wait.message));
  Report(wait);
}

void Channel::Report(const Wait& wait) const {
  if (observer_.troubled) observer_.troubled(wait);
}

void Channel::DropLink() {
  link_end_.Reset();
  if (const std::shared_ptr<Link> link = std::move(link_)) link->Retire();
}

void Channel::Restart() {
  dialer_.Reset();
  DropLink();
  settled_.Emit(absl::OkStatus());
}

}  // namespace mooring::kube
