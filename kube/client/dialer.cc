#include "kube/client/dialer.h"

#include <algorithm>
#include <list>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/env/wait_reasons.h"
#include "base/net/ip.h"

namespace mooring::kube {
namespace {

constexpr absl::Duration kHeadStart = absl::Seconds(1);
constexpr absl::Duration kResolveTimeout = absl::Seconds(5);
constexpr absl::Duration kConnectTimeout = absl::Seconds(10);
constexpr size_t kMaxShunned = 32;

// In rising order of how much they tell an operator.
enum class Trouble { kNotResolved, kUnreachable, kBadUrl, kNotTrusted, kDates };

Wait Explain(Trouble trouble, std::string message) {
  switch (trouble) {
    case Trouble::kNotResolved:
      return {.reason = base::Reason("ApiServerNameNotResolved"),
              .message = std::move(message),
              .remedy = "check this machine's DNS and the server's name in the kubeconfig"};
    case Trouble::kBadUrl:
      return {.reason = base::Reason("ApiServerUrlInvalid"),
              .message = std::move(message),
              .remedy = "give an https URL as the kubeconfig's server and in --api-servers"};
    case Trouble::kNotTrusted:
      return {.reason = base::Reason("ApiServerNotTrusted"),
              .message = std::move(message),
              .remedy =
                  "put the cluster's CA in the kubeconfig's certificate-authority, and use a "
                  "name that the server's certificate has, or set tls-server-name"};
    case Trouble::kDates:
      return {.reason = base::Reason("ApiServerCertificateDates"),
              .message = std::move(message),
              .remedy =
                  "check this machine's clock (timedatectl); if it is right, renew the API "
                  "server's certificate or its CA"};
    default:
      return Unreachable(std::move(message));
  }
}

Trouble Classify(const absl::Status& status) {
  if (absl::IsPermissionDenied(status)) return Trouble::kNotTrusted;
  return absl::IsOutOfRange(status) ? Trouble::kDates : Trouble::kUnreachable;
}

}  // namespace

Wait Unreachable(std::string message) {
  return {.reason = base::Reason("ApiServerUnreachable"),
          .message = std::move(message),
          .remedy =
              "check that the API server is running, and that the network and any proxy let "
              "this machine reach it"};
}

void Servers::Shun(const Endpoint& endpoint) {
  std::erase(shunned, endpoint.ToString());
  if (shunned.size() == kMaxShunned) shunned.erase(shunned.begin());
  shunned.push_back(endpoint.ToString());
}

// One try of each endpoint. Telling the dialer the outcome destroys it.
class Dialer::Round {
 public:
  explicit Round(Dialer& dialer) : dialer_(dialer), cluster_(dialer.servers_.cluster) {
    for (const std::string& server : cluster_.servers) {
      absl::StatusOr<base::Url> url = base::ParseUrl(server, "https");
      if (url.ok() && url->scheme != "https") url = absl::InvalidArgumentError("it is not https");
      if (url.ok()) {
        unresolved_.push_back(*std::move(url));
      } else {
        Note(Trouble::kBadUrl, "a server's URL", url.status());
      }
    }
    if (cluster_.ca_pem.empty() && !cluster_.ca_file.empty()) {
      // Going on would trust the system's roots instead.
      unresolved_.clear();
      Note(Trouble::kNotTrusted, cluster_.ca_file, absl::NotFoundError("no certificate was read"));
    }
    AdvanceAfter(absl::ZeroDuration());
  }

 private:
  struct Attempt {
    base::Handle work;
    base::Handle timeout;
  };

  void AdvanceAfter(absl::Duration delay) {
    next_ = dialer_.loop_.After(delay, [this] { Advance(); });
  }

  // 0 for an endpoint that is not shunned, else the higher the later it was.
  size_t Disgrace(const Endpoint& endpoint) const {
    const std::vector<std::string>& shunned = dialer_.servers_.shunned;
    const auto it = std::find(shunned.begin(), shunned.end(), endpoint.ToString());
    return it == shunned.end() ? 0 : it - shunned.begin() + 1;
  }

  void Advance() {
    untried_.sort([this](const auto& a, const auto& b) { return Disgrace(a) < Disgrace(b); });
    if (!unresolved_.empty() && (untried_.empty() || Disgrace(untried_.front()) > 0)) {
      Resolve(unresolved_.front());
      unresolved_.pop_front();
    } else if (!untried_.empty()) {
      Connect(untried_.front());
      untried_.pop_front();
    } else if (attempts_.empty()) {
      std::sort(errors_.begin(), errors_.end());
      dialer_.OnFailed(*this, Explain(trouble_, absl::StrJoin(errors_, "; ")));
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
        Note(Trouble::kNotResolved, server.ToString(), found.status());
      }
      Add(server, addresses);
      attempts_.erase(attempt);
    };
    attempt->work = dialer_.transport_.Resolve(server.host, done);
    attempt->timeout = dialer_.loop_.After(
        kResolveTimeout, [done] { done(absl::UnavailableError("looking up the name timed out")); });
    AdvanceAfter(kHeadStart);
  }

  void Add(const base::Url& server, const std::vector<std::string>& addresses) {
    for (const std::string& address : addresses) untried_.push_back({server, address});
    endpoints_ += addresses.size();
    AdvanceAfter(absl::ZeroDuration());
  }

  void Connect(const Endpoint& endpoint) {
    const auto attempt = attempts_.emplace(attempts_.end());
    const auto done = [this, attempt, endpoint](absl::StatusOr<std::unique_ptr<Connection>> made) {
      if (made.ok()) {
        return dialer_.OnConnected(endpoint, *std::move(made),
                                   endpoints_ > 1 || cluster_.servers.size() > 1);
      }
      Note(Classify(made.status()), endpoint.ToString(), made.status());
      AdvanceAfter(absl::ZeroDuration());
      attempts_.erase(attempt);
    };
    const base::Url& server = endpoint.server;
    attempt->work = dialer_.transport_.Connect(
        {.host = server.host,
         .port = server.port,
         .address = endpoint.address,
         .proxy_url = ProxyFor(server),
         .server_name = cluster_.tls_server_name.empty() ? server.host : cluster_.tls_server_name,
         .ca_pem = cluster_.ca_pem,
         .insecure_skip_tls_verify = cluster_.insecure_skip_tls_verify,
         .pair = dialer_.pair_},
        done);
    attempt->timeout = dialer_.loop_.After(
        kConnectTimeout, [done] { done(absl::UnavailableError("connecting timed out")); });
    AdvanceAfter(kHeadStart);
  }

  void Note(Trouble trouble, absl::string_view subject, const absl::Status& status) {
    trouble_ = std::max(trouble_, trouble);
    errors_.push_back(absl::StrCat(subject, ": ", status.message()));
  }

  Dialer& dialer_;
  const Cluster& cluster_;
  std::list<base::Url> unresolved_;
  std::list<Endpoint> untried_;
  size_t endpoints_ = 0;
  std::list<Attempt> attempts_;
  Trouble trouble_ = Trouble::kNotResolved;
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
  if (next_round_) return;
  pair_ = std::move(pair);
  next_round_ = loop_.After(not_before_ - loop_.Mono(), [this] { BeginRound(); });
}

void Dialer::Reset() {
  rounds_.clear();
  next_round_.Reset();
  backoff_.Reset();
  not_before_ = loop_.Mono();
}

void Dialer::BeginRound() {
  not_before_ = loop_.Mono() + backoff_.Next(loop_);
  rounds_.push_back(std::make_unique<Round>(*this));
  // A round whose packets vanish must not hide a server that has come back meanwhile.
  next_round_ = loop_.After(base::RandomBetween(loop_, absl::Seconds(4), absl::Seconds(5)),
                            [this] { BeginRound(); });
}

void Dialer::OnConnected(Endpoint endpoint, std::unique_ptr<Connection> connection,
                         bool alternatives) {
  has_alternatives_ = alternatives;
  rounds_.clear();
  next_round_.Reset();
  callbacks_.connected(std::make_shared<Link>(loop_, std::move(endpoint), std::move(connection)));
}

void Dialer::OnFailed(const Round& round, const Wait& wait) {
  if (rounds_.size() == 1) {
    next_round_ = loop_.After(not_before_ - loop_.Mono(), [this] { BeginRound(); });
  }
  std::erase_if(rounds_, [&round](const auto& other) { return other.get() == &round; });
  callbacks_.round_failed(wait);
}

}  // namespace mooring::kube
