#include "kube/client/channel.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"

namespace mooring::kube {
namespace {

constexpr int kMaxFailures = 3;
// One kind of request can fail on every server, as behind a broken webhook. That must not keep a
// client, or a fleet of them, reconnecting.
constexpr absl::Duration kFailoverInterval = absl::Minutes(1);
// Beyond this many links, ordinary calls wait for one of them to have room.
constexpr size_t kMaxLinks = 32;
constexpr absl::Duration kIdleLinkLifetime = absl::Seconds(30);

}  // namespace

Channel::Channel(base::Env& env, Transport& transport, Servers& servers, Credential credential)
    : env_(env),
      servers_(servers),
      authenticator_(env, servers.cluster, std::move(credential),
                     {.refreshed = [this] { OnRefreshed(); },
                      .failed = [this](const Wait& wait) { Fail(Subject::kCredential, wait); }}),
      dialer_(env.loop, transport, servers,
              {.connected = [this](std::shared_ptr<Link> link) { OnConnected(std::move(link)); },
               .round_failed =
                   [this](const Wait& wait) {
                     dial_failed_ = true;
                     Fail(Subject::kConnection, wait);
                   }}),
      pair_(authenticator_.secrets().pair),
      servers_changed_(servers.changed.Subscribe([this] { Restart(); })) {}

Channel::~Channel() { Restart(); }

std::shared_ptr<Link> Channel::Acquire(bool required) {
  if (!authenticator_.ready()) {
    authenticator_.Refresh();
    return nullptr;
  }
  DropLinks([](const Link& link) { return !link.connection().open(); });
  for (const Entry& entry : links_) {
    if (entry.link->connection().has_room()) return entry.link;
  }
  if (required || links_.size() < kMaxLinks) dialer_.Start(env_.keys->Bind(pair_));
  return nullptr;
}

void Channel::StopDialling() {
  dialer_.Stop();
  dial_failed_ = false;
}

Channel::Entry* Channel::Find(const Link& link) {
  const auto found =
      std::ranges::find_if(links_, [&](const Entry& entry) { return entry.link.get() == &link; });
  return found == links_.end() ? nullptr : &*found;
}

void Channel::OnAnswer(const Link& link, const Request& request, int http_status,
                       const std::string& token) {
  if (http_status == 401 && !request.for_embedder) authenticator_.MarkRejected(token);
  Entry* entry = Find(link);
  if (entry == nullptr) return;
  if (!entry->answered && !dial_failed_) dialer_.ResetBackoff();
  entry->answered = true;
  if (request.for_embedder) return;

  const auto count_failure = [&] { CountFailures(link, 1, absl::StrCat("HTTP ", http_status)); };
  // The API server redirects none of our requests, so a 3xx comes from something in front of it.
  if (http_status >= 500 || http_status / 100 == 3) return count_failure();
  served_ = true;
  needs_answer_ = false;
  if (!dial_failed_) observer_.works(Subject::kConnection);
  // It may be only this server that has a stale client CA, or too much to do. kube-apiserver
  // follows a 401 with GOAWAY, so the failures of one link would never add up.
  if (http_status == 401) servers_.Deprioritize(link.endpoint());
  if ((http_status == 401 || http_status == 429) && dialer_.has_alternatives()) {
    return count_failure();
  }
  failures_ = 0;
}

void Channel::OnTimeout(const Link& link) {
  if (Find(link) == nullptr) return;
  // If there is another endpoint, waiting for a second timeout would cost the node its Lease.
  CountFailures(link, dialer_.has_alternatives() ? kMaxFailures : 2, "a timeout");
  // Without pings, this is the only sign that the watches' connections may be dead too.
  if (!link.connection().multiplexed()) DropAllLinks();
}

void Channel::OnBreak(const Link& link, const absl::Status& status) {
  const Entry* entry = Find(link);
  if (entry == nullptr || link.connection().open()) return;
  // The GOAWAY that goes with a 401 can overtake it, so the requests that it accepted must decide.
  if (absl::IsAborted(status) && link.in_flight() > 1) return;
  if (!entry->answered) {
    needs_answer_ = true;
    ReportUnreachable(link, status);
  }
  DropLinks([&](const Link& other) { return &other == &link; });
}

void Channel::OnConnected(std::shared_ptr<Link> link) {
  env_.log.Verbose(2, "Connected to the API server",
                   {{"endpoint", link->endpoint().ToString()},
                    {"protocol", link->connection().multiplexed() ? "HTTP/2" : "HTTP/1.1"}});
  servers_.has_pings = link->connection().multiplexed();
  if (links_.empty()) {
    served_ = false;
    failures_ = 0;
  } else if (!needs_answer_) {
    // The server works, so a burst of requests need not wait between one link and the next.
    dialer_.ResetBackoff();
  }
  dial_failed_ = false;
  url_ = link->endpoint().server.ToString();
  Link& added = *link;
  links_.push_back(
      {.link = std::move(link),
       .on_end = added.OnEnd([this, &added](const absl::Status& why) { OnStalled(added, why); }),
       .on_release = added.OnRelease([this] { WakeWaiters(); })});
  DropIdleLinksLater();
  WakeWaiters();
  if (needs_answer_) return;
  observer_.works(Subject::kConnection);
  observer_.connected();
}

void Channel::OnRefreshed() {
  observer_.works(Subject::kCredential);
  if (SamePair(pair_.get(), authenticator_.secrets().pair.get())) return WakeWaiters();
  pair_ = authenticator_.secrets().pair;
  Restart();
}

void Channel::OnStalled(const Link& link, const absl::Status& status) {
  // This link is not retired, because its requests are about to hear of the stall themselves.
  const Entry stalled = std::move(*Find(link));
  links_.remove_if([](const Entry& entry) { return entry.link == nullptr; });
  if (!link.connection().open()) return;
  needs_answer_ = !stalled.answered;
  ReportUnreachable(link, status);
  DropAllLinks();
  dialer_.Start(env_.keys->Bind(pair_));
}

void Channel::CountFailures(const Link& link, int count, absl::string_view what) {
  failures_ += count;
  if (failures_ < kMaxFailures) return;
  const std::string endpoint = link.endpoint().ToString();
  if (!served_) {
    needs_answer_ = true;
    observer_.failed(
        Subject::kConnection,
        {.reason = base::Reason("ApiServerFailing"),
         .message = absl::StrCat(endpoint, " fails every request, the last with ", what),
         .remedy = "check the API server, its etcd and any load balancer in front of it: kubectl "
                   "get --raw '/readyz?verbose'"});
  }
  // Even a single address may be a load balancer, with a better server behind it.
  if (served_ || !dialer_.has_alternatives()) {
    if (last_failover_ && env_.loop.Mono() - *last_failover_ < kFailoverInterval) return;
    last_failover_ = env_.loop.Mono();
  }
  env_.log.Verbose(served_ ? 0 : 2, "Leaving an API server that keeps failing",
                   {{"endpoint", endpoint}, {"last", what}});
  servers_.Deprioritize(link.endpoint());
  DropAllLinks();
}

void Channel::ReportUnreachable(const Link& link, const absl::Status& status) {
  servers_.Deprioritize(link.endpoint());
  observer_.failed(Subject::kConnection,
                   Unreachable(absl::StrCat(link.endpoint().ToString(), ": ", status.message())));
}

void Channel::Fail(Subject subject, const Wait& wait) {
  WakeWaiters(absl::UnavailableError(wait.message));
  observer_.failed(subject, wait);
}

void Channel::WakeWaiters(const absl::Status& status) {
  urgent_waiters_.Emit(status);
  waiters_.Emit(status);
}

void Channel::DropLinks(const std::function<bool(const Link&)>& unwanted) {
  const size_t dropped = links_.remove_if([&](Entry& entry) {
    if (!unwanted(*entry.link)) return false;
    entry.on_end.Reset();
    entry.link->Retire();
    return true;
  });
  // Requests that were waiting for room on those links now need a new one.
  if (dropped > 0) WakeWaiters();
}

void Channel::DropAllLinks() {
  DropLinks([](const Link&) { return true; });
}

void Channel::DropIdleLinksLater() {
  if (links_.size() < 2 || idle_timer_) return;
  idle_timer_ = env_.loop.After(kIdleLinkLifetime, [this] {
    idle_timer_.Reset();
    const Link* oldest = links_.empty() ? nullptr : links_.front().link.get();
    DropLinks([oldest](const Link& link) {
      return &link != oldest && link.unused_for() >= kIdleLinkLifetime;
    });
    DropIdleLinksLater();
  });
}

void Channel::Restart() {
  StopDialling();
  DropAllLinks();
  WakeWaiters();
}

}  // namespace mooring::kube
