#include "kube/client/dialer.h"

#include <algorithm>
#include <list>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/env/wait_reasons.h"
#include "base/net/ip.h"
#include "kube/client/client.h"

namespace mooring::kube {
namespace {

constexpr absl::Duration kHeadStart = absl::Seconds(1);
// After this long, a host's last known addresses are used instead of its look-up.
constexpr absl::Duration kRefreshTimeout = absl::Seconds(5);
constexpr absl::Duration kResolveTimeout = absl::Seconds(15);
// How long connecting may go without progress.
constexpr absl::Duration kConnectTimeout = absl::Seconds(10);
// A timeout may mean a very slow link whose round trip is not measured yet. So after a timeout, one
// round at a time gets this limit instead.
constexpr absl::Duration kExtendedConnectTimeout = absl::Seconds(60);
// One round trip for TCP and one for TLS 1.3.
constexpr int kHandshakeRoundTrips = 2;
constexpr size_t kMaxDeprioritized = 32;

// The kinds of failure, from the least to the most informative. A round reports the highest.
enum class Failure { kNotResolved, kUnreachable, kBadUrl, kNotTrusted, kDates, kNotSigned };

Wait Explain(Failure failure, std::string message) {
  switch (failure) {
    case Failure::kNotResolved:
      return {
          .reason = base::Reason("ApiServerNameNotResolved"),
          .message = std::move(message),
          .remedy =
              "check the kubeconfig's server, and that `getent hosts NAME` answers on this machine "
              "(/etc/resolv.conf, /etc/nsswitch.conf)"};
    case Failure::kBadUrl:
      return {.reason = base::Reason("ApiServerUrlInvalid"),
              .message = std::move(message),
              .remedy = "give an https URL as the kubeconfig's server and in --api-servers"};
    case Failure::kNotTrusted:
      return {.reason = base::Reason("ApiServerNotTrusted"),
              .message = std::move(message),
              .remedy =
                  "put the cluster's CA in the kubeconfig's certificate-authority, and use a "
                  "name that the server's certificate has, or set tls-server-name"};
    case Failure::kDates:
      return {.reason = base::Reason("ApiServerCertificateDates"),
              .message = std::move(message),
              .remedy =
                  "check this machine's clock (timedatectl); if it is right, renew the API "
                  "server's certificate or its CA"};
    case Failure::kNotSigned:
      return {.reason = base::Reason("HandshakeNotSigned"),
              .message = std::move(message),
              .remedy = "bring back the key store that has the client certificate's key"};
    default:
      return Unreachable(std::move(message));
  }
}

Failure Classify(const absl::Status& status) {
  if (absl::IsPermissionDenied(status)) return Failure::kNotTrusted;
  if (absl::IsFailedPrecondition(status)) return Failure::kNotSigned;
  return absl::IsOutOfRange(status) ? Failure::kDates : Failure::kUnreachable;
}

}  // namespace

Wait Unreachable(std::string message) {
  return {
      .reason = base::Reason("ApiServerUnreachable"),
      .message = std::move(message),
      .remedy =
          "check that the API server is running, and that this machine can reach the kubeconfig's "
          "server through the network and any proxy (proxy-url, HTTPS_PROXY)"};
}

void Servers::Deprioritize(const Endpoint& endpoint) {
  std::erase(deprioritized, endpoint.ToString());
  if (deprioritized.size() == kMaxDeprioritized) deprioritized.erase(deprioritized.begin());
  deprioritized.push_back(endpoint.ToString());
}

// Tries each endpoint once. The dialer destroys the round when it hears the outcome.
class Dialer::Round {
 public:
  Round(Dialer& dialer, bool extended)
      : dialer_(dialer), cluster_(dialer.servers_.cluster), extended_(extended) {
    for (const std::string& server : cluster_.servers) {
      absl::StatusOr<base::Url> url = base::ParseUrl(server, "https");
      if (url.ok() && url->scheme != "https") url = absl::InvalidArgumentError("it is not https");
      if (url.ok()) {
        unresolved_.push_back(*std::move(url));
      } else {
        NoteFailure(Failure::kBadUrl, "a server's URL", url.status());
      }
    }
    if (cluster_.ca_pem.empty() && !cluster_.ca_file.empty()) {
      // Going on would trust the system's roots instead.
      unresolved_.clear();
      NoteFailure(Failure::kNotTrusted, cluster_.ca_file,
                  absl::NotFoundError("no certificate was read"));
    }
    AdvanceAfter(absl::ZeroDuration());
  }

  bool extended() const { return extended_; }
  bool timed_out() const { return timed_out_; }

 private:
  struct Attempt {
    base::Handle work;
    base::Handle timeout;
    absl::Duration taken_before;  // By the handshake of a spare that this attempt continues.
  };

  absl::Duration AllowForLink(absl::Duration limit) const {
    return limit + kRoundTripsPerRequest * dialer_.servers_.round_trip.get();
  }

  void AdvanceAfter(absl::Duration delay) {
    next_ = dialer_.loop_.After(delay, [this] { Advance(); });
  }

  // Lower ranks are tried first. Rank 0 is for an endpoint that has not been deprioritized.
  size_t Rank(const Endpoint& endpoint) const {
    const std::vector<std::string>& deprioritized = dialer_.servers_.deprioritized;
    const auto it = std::find(deprioritized.begin(), deprioritized.end(), endpoint.ToString());
    return it == deprioritized.end() ? 0 : it - deprioritized.begin() + 1;
  }

  void Advance() {
    untried_.sort([this](const auto& a, const auto& b) { return Rank(a) < Rank(b); });
    if (!unresolved_.empty() && (untried_.empty() || Rank(untried_.front()) > 0)) {
      Resolve(unresolved_.front());
      unresolved_.pop_front();
    } else if (!untried_.empty()) {
      Connect(untried_.front());
      untried_.pop_front();
    } else if (attempts_.empty()) {
      std::sort(errors_.begin(), errors_.end());
      dialer_.OnFailed(*this, Explain(failure_, absl::StrJoin(errors_, "; ")));
    }
  }

  std::string ProxyFor(const base::Url& server) const {
    if (!cluster_.proxy_url.empty()) return cluster_.proxy_url;
    return dialer_.transport_.ProxyFor(server.host, server.port);
  }

  void Resolve(const base::Url& server) {
    if (!ProxyFor(server).empty()) return Add(server, {""});
    if (base::IpAddress::Parse(server.host)) return Add(server, {server.host});
    const auto attempt = attempts_.emplace(attempts_.end());
    const auto done = [this, attempt, server](absl::StatusOr<std::vector<std::string>> found) {
      std::vector<std::string>& addresses = dialer_.servers_.addresses[server.host];
      if (found.ok()) {
        addresses = *std::move(found);
      } else {
        NoteFailure(Failure::kNotResolved, server.ToString(), found.status());
      }
      Add(server, addresses);
      attempts_.erase(attempt);
    };
    attempt->work = dialer_.transport_.Resolve(server.host, done);
    const bool known = !dialer_.servers_.addresses[server.host].empty();
    attempt->timeout = dialer_.loop_.After(
        known ? kRefreshTimeout : AllowForLink(kResolveTimeout),
        [done] { done(absl::UnavailableError("looking up the name timed out")); });
    AdvanceAfter(kHeadStart);
  }

  void Add(const base::Url& server, const std::vector<std::string>& addresses) {
    for (const std::string& address : addresses) untried_.push_back({server, address});
    endpoints_ += addresses.size();
    AdvanceAfter(absl::ZeroDuration());
  }

  void Connect(const Endpoint& endpoint) {
    const auto attempt = attempts_.emplace(attempts_.end());
    const auto done = [this, attempt, endpoint, start = dialer_.loop_.Mono()](
                          absl::StatusOr<std::unique_ptr<Connection>> made) {
      if (made.ok()) {
        dialer_.servers_.round_trip.Measure(
            (attempt->taken_before + (dialer_.loop_.Mono() - start)) / kHandshakeRoundTrips);
        return dialer_.OnConnected(endpoint, *std::move(made),
                                   endpoints_ > 1 || cluster_.servers.size() > 1);
      }
      NoteFailure(Classify(made.status()), endpoint.ToString(), made.status());
      AdvanceAfter(absl::ZeroDuration());
      attempts_.erase(attempt);
    };
    const auto restart_timeout = [this, attempt, done](absl::string_view step) {
      const absl::Duration limit =
          AllowForLink(extended_ ? kExtendedConnectTimeout : kConnectTimeout);
      attempt->timeout = dialer_.loop_.After(limit, [this, done, step = std::string(step)] {
        timed_out_ = true;
        done(absl::Status(step == kSigningStep ? absl::StatusCode::kFailedPrecondition
                                               : absl::StatusCode::kUnavailable,
                          "connecting timed out while waiting for " + step));
      });
    };
    restart_timeout("the TCP handshake");
    const base::Url& server = endpoint.server;
    attempt->work = dialer_.transport_.Connect(
        {.host = server.host,
         .port = server.port,
         .address = endpoint.address,
         .proxy_url = ProxyFor(server),
         .server_name = cluster_.tls_server_name.empty() ? server.host : cluster_.tls_server_name,
         .ca_pem = std::string(cluster_.ca_pem.view()),
         .insecure_skip_tls_verify = cluster_.insecure_skip_tls_verify,
         .pair = dialer_.pair_,
         .progress = restart_timeout,
         .with_spare = std::exchange(dialer_.servers_.spare_wanted, false),
         .continued = [attempt](absl::Duration taken) { attempt->taken_before = taken; }},
        done);
    AdvanceAfter(kHeadStart);
  }

  void NoteFailure(Failure failure, absl::string_view subject, const absl::Status& status) {
    failure_ = std::max(failure_, failure);
    errors_.push_back(absl::StrCat(subject, ": ", status.message()));
  }

  Dialer& dialer_;
  const Cluster& cluster_;
  const bool extended_;
  bool timed_out_ = false;
  std::list<base::Url> unresolved_;
  std::list<Endpoint> untried_;
  size_t endpoints_ = 0;
  std::list<Attempt> attempts_;
  Failure failure_ = Failure::kNotResolved;
  std::vector<std::string> errors_;
  base::Handle next_;
};

Dialer::Dialer(base::Loop& loop, Transport& transport, Servers& servers, Callbacks callbacks)
    : loop_(loop),
      transport_(transport),
      servers_(servers),
      callbacks_(std::move(callbacks)),
      not_before_(loop.Mono()) {}

Dialer::~Dialer() = default;

void Dialer::Start(std::shared_ptr<const base::KeyPair> pair) {
  if (dialling()) return;
  pair_ = std::move(pair);
  next_round_ = loop_.After(not_before_ - loop_.Mono(), [this] { BeginRound(); });
}

void Dialer::Stop() {
  rounds_.clear();
  next_round_.Reset();
  pair_.reset();
  ResetBackoff();
}

void Dialer::ResetBackoff() {
  last_round_timed_out_ = false;
  backoff_.Reset();
  not_before_ = loop_.Mono();
}

void Dialer::BeginRound() {
  not_before_ = loop_.Mono() + backoff_.Next(loop_);
  const bool extended = last_round_timed_out_ && std::ranges::none_of(rounds_, &Round::extended);
  rounds_.push_back(std::make_unique<Round>(*this, extended));
  next_round_ = loop_.After(base::RandomBetween(loop_, absl::Seconds(4), absl::Seconds(5)),
                            [this] { BeginRound(); });
}

void Dialer::OnConnected(Endpoint endpoint, std::unique_ptr<Connection> connection,
                         bool alternatives) {
  has_alternatives_ = alternatives;
  rounds_.clear();
  next_round_.Reset();
  pair_.reset();  // An open connection must not keep a retired key from being destroyed.
  callbacks_.connected(std::make_shared<Link>(loop_, servers_.round_trip, std::move(endpoint),
                                              std::move(connection)));
}

void Dialer::OnFailed(const Round& round, const Wait& wait) {
  last_round_timed_out_ = round.timed_out();
  if (rounds_.size() == 1) {
    next_round_ = loop_.After(not_before_ - loop_.Mono(), [this] { BeginRound(); });
  }
  std::erase_if(rounds_, [&round](const auto& other) { return other.get() == &round; });
  callbacks_.round_failed(wait);
}

}  // namespace mooring::kube
