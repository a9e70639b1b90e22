#include "kube/client/client.h"

#include <optional>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "base/env/file_follower.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "base/pki/trust_bundle.h"
#include "base/util/text.h"
#include "kube/client/channel.h"
#include "kube/client/dialer.h"
#include "kube/client/exchange.h"
#include "kube/wire/wire.h"

namespace mooring::kube {
namespace {

// Limits how often successes wake the components that are backing off. Otherwise two components
// that each succeed and then fail would keep waking one another.
constexpr absl::Duration kRecoveryInterval = absl::Seconds(5);
// A client that has had no request for this long is not waiting for anything.
constexpr absl::Duration kIdleTime = absl::Seconds(30);
// Bounds the log, and the memory, that a server can fill with Warning headers.
constexpr size_t kMaxWarnings = 128;
constexpr size_t kMaxWarningSize = 1024;

// Whether an API server gives this status only to a request that it has authenticated. A gateway
// gives 3xx for a login page and 400 for a client certificate that it rejects.
bool ProvesCredential(int status) { return status / 100 == 2 || status == 403 || status == 404; }

// The text of a Warning header such as `299 - "text"`. Kubernetes uses no other code.
std::optional<std::string> WarningText(absl::string_view value) {
  const size_t quote = value.find('"');
  if (!absl::StartsWith(value, "299 ") || quote == absl::string_view::npos) return std::nullopt;
  std::string text;
  for (size_t i = quote + 1; i < value.size() && value[i] != '"'; ++i) {
    if (value[i] == '\\' && i + 1 < value.size()) ++i;
    text += value[i];
  }
  return base::Truncated(text, kMaxWarningSize);
}

bool SameCredential(const Credential& a, const Credential& b) {
  return SamePair(a.pair.get(), b.pair.get()) && a.token == b.token &&
         a.token_file == b.token_file && a.exec == b.exec && a.headers == b.headers;
}

class ClientImpl final : public Client {
 public:
  ClientImpl(base::Env& env, Transport& transport, std::string part)
      : env_(env),
        transport_(transport),
        part_(std::move(part)),
        next_recovery_(env.loop.Mono()),
        last_request_(env.loop.Mono()),
        recovery_(env.loop, [this] { recovered_.Emit(); }) {}

  ~ClientImpl() override {
    // A callback may own the handle of another exchange, which must not see the map being
    // destroyed.
    const Exchanges exchanges = std::exchange(*exchanges_, {});
    ClearWaits();
  }

  void SetCluster(Cluster cluster) override {
    if (cluster == given_cluster_) return;
    given_cluster_ = cluster;
    servers_.cluster = std::move(cluster);
    servers_.addresses.clear();
    ca_follower_.Reset();
    if (!given_cluster_.ca_file.empty()) {
      ca_follower_ = base::FollowFiles(env_, {given_cluster_.ca_file},
                                       [this](const auto& files) { OnCaFile(files.front()); });
    }
    AnnounceCluster();
  }

  void SetCredential(Credential credential) override {
    if (channel_ && SameCredential(credential, channel_->credential())) return;
    Adopt(NewChannel(std::move(credential)));
    // The connections are made while the key is being made and stored.
    if (servers_.spare_wanted && !servers_.cluster.servers.empty()) channel_->Acquire(false);
  }

  base::Handle ProveCredential(Credential credential, Request probe,
                               std::function<void(absl::Status)> done) override {
    // The exchange's callbacks must not own the channel, since they may outlive the client.
    std::shared_ptr<Channel> channel = NewChannel(std::move(credential));
    const std::weak_ptr<Channel> weak = channel;
    // Without a credential of its own, nothing else would show that the server cannot be reached.
    if (!channel_) Observe(*channel);
    if (!channel_ && !std::exchange(has_had_candidate_, true)) {
      first_candidate_ = weak;
      recovery_.Soon();
    }
    return Start(std::move(probe), std::move(channel), nullptr,
                 [this, weak, done = std::move(done)](const absl::StatusOr<std::string>& reply) {
                   const int status = reply.ok() ? 200 : HttpStatus(reply.status());
                   if (!ProvesCredential(status)) return done(reply.status());
                   Adopt(weak.lock());
                   ClearWaits();
                   done(absl::OkStatus());
                 });
  }

  void ExpectCertificate() override { servers_.spare_wanted = true; }

  base::Handle Call(Request request,
                    std::function<void(absl::StatusOr<std::string>)> done) override {
    return Start(std::move(request), nullptr, nullptr, std::move(done));
  }

  base::Handle Stream(Request request, std::function<void(absl::string_view)> data,
                      std::function<void(absl::Status)> done) override {
    return Start(std::move(request), nullptr, std::move(data),
                 [done = std::move(done)](const auto& reply) { done(reply.status()); });
  }

  base::Handle OnRecovered(std::function<void()> callback) override {
    return recovered_.Subscribe(std::move(callback));
  }

  base::Handle OnAnswer(std::function<void(int)> callback) override {
    return answered_.Subscribe(std::move(callback));
  }

  base::SharedString ca_pem() const override { return servers_.cluster.ca_pem; }

  base::Handle OnClusterChanged(std::function<void()> callback) override {
    return servers_.changed.Subscribe(std::move(callback));
  }

  bool has_credential() const override { return channel_ != nullptr; }
  bool has_pings() const override { return servers_.has_pings; }
  absl::Duration round_trip() const override { return servers_.round_trip.get(); }
  std::string endpoint() const override { return channel_ ? channel_->url() : ""; }
  const Counts& counts() const override { return counts_; }

 private:
  struct InFlight {
    std::shared_ptr<Channel> candidate;  // The channel to prove, or null for an ordinary request.
    std::unique_ptr<Exchange> exchange;
  };
  using Subject = Channel::Subject;
  using Exchanges = std::map<uint64_t, InFlight>;

  std::shared_ptr<Channel> NewChannel(Credential credential) {
    return std::make_shared<Channel>(env_, transport_, servers_, std::move(credential));
  }

  void Observe(Channel& channel) {
    channel.Observe(
        {.failed = [this](Subject subject, const Wait& wait) { OnChannelFailed(subject, wait); },
         .works = [this](Subject subject) { env_.waits.Clear(PartFor(subject)); },
         .connected = [this] { OnConnected(); }});
  }

  void Adopt(std::shared_ptr<Channel> channel) {
    Observe(*channel);
    channel_ = std::move(channel);
    outage_ = false;
    recovery_.Soon();
    env_.waits.Clear(PartFor(Subject::kCredential));
  }

  // A server that closes the connection after each error is connected to again and again, so only
  // the end of a failure to connect wakes the components without a limit.
  void OnConnected() {
    if (std::exchange(channel_failed_, false)) next_recovery_ = env_.loop.Mono();
    NoteSuccess();
  }

  void NoteSuccess() {
    if (!std::exchange(outage_, false) || env_.loop.Mono() < next_recovery_) return;
    next_recovery_ = env_.loop.Mono() + kRecoveryInterval;
    recovery_.Soon();
  }

  std::string PartFor(Subject subject) const {
    return subject == Subject::kConnection ? part_ : part_ + " credential";
  }

  void ClearWaits() {
    env_.waits.Clear(PartFor(Subject::kConnection));
    env_.waits.Clear(PartFor(Subject::kCredential));
  }

  bool idle() const { return exchanges_->empty() && env_.loop.Mono() - last_request_ >= kIdleTime; }

  void OnChannelFailed(Subject subject, const Wait& wait) {
    outage_ = channel_failed_ = true;
    if (!idle_check_) ScheduleIdleCheck();
    if (!idle()) env_.waits.Set(PartFor(subject), wait);
  }

  // Without requests nothing would ever end a wait, so an idle client withdraws its waits.
  void ScheduleIdleCheck() {
    idle_check_ = env_.loop.After(kRecoveryInterval, [this] {
      idle_check_.Reset();
      if (idle()) {
        if (channel_) channel_->StopDialling();
        ClearWaits();
      } else if (env_.waits.Find(PartFor(Subject::kConnection)) != nullptr ||
                 env_.waits.Find(PartFor(Subject::kCredential)) != nullptr) {
        ScheduleIdleCheck();
      }
    });
  }

  base::Handle Start(Request request, std::shared_ptr<Channel> candidate,
                     std::function<void(absl::string_view)> data,
                     std::function<void(absl::StatusOr<std::string>)> done) {
    last_request_ = env_.loop.Mono();
    const uint64_t id = next_id_++;
    const auto forget = [weak = std::weak_ptr(exchanges_), id] {
      if (const auto exchanges = weak.lock()) exchanges->extract(id);
    };
    Exchange::Callbacks callbacks{
        .channel = [this, id] { return ChannelFor(exchanges_->at(id)); },
        .attempted = [this](const Exchange::Outcome& outcome) { OnAttempt(outcome); },
        .data = std::move(data),
        .done =
            [this, forget, done = std::move(done)](absl::StatusOr<std::string> reply) {
              last_request_ = env_.loop.Mono();
              done(std::move(reply));
              forget();
            }};
    (*exchanges_)[id] = {std::move(candidate),
                         std::make_unique<Exchange>(env_, servers_.round_trip, std::move(request),
                                                    std::move(callbacks))};
    return base::Handle(forget);
  }

  std::shared_ptr<Channel> ChannelFor(const InFlight& in_flight) const {
    if (servers_.cluster.servers.empty()) return nullptr;
    if (in_flight.candidate) return in_flight.candidate;
    return channel_ ? channel_ : first_candidate_.lock();
  }

  void OnAttempt(const Exchange::Outcome& outcome) {
    const int status = outcome.status;
    ++counts_[{outcome.request.method, status}];
    LogWarnings(outcome.headers);
    if (outcome.request.for_embedder) return;
    if (outcome.channel == nullptr || outcome.channel != channel_.get()) return;
    const bool redirected = status / 100 == 3;
    if (status == 0 || redirected || status == 401 || status == 429 || status >= 500) {
      outage_ = true;
    } else {
      NoteSuccess();
    }
    // A redirect does not come from the API server, so it says nothing about the credential.
    if (status != 0 && !redirected) answered_.Emit(status);
  }

  void LogWarnings(const HttpFields& headers) {
    for (const auto& [name, value] : headers) {
      if (name != "warning" || logged_warnings_.size() == kMaxWarnings) continue;
      const std::optional<std::string> text = WarningText(value);
      // A node with stream handlers always sends this field, which servers before 1.35 lack.
      if (text == "unknown field \"status.declaredFeatures\"") continue;
      if (text && logged_warnings_.insert(*text).second) {
        env_.log.Warning("The API server sent a warning", {{"text", *text}});
      }
    }
  }

  void OnCaFile(const absl::StatusOr<std::string>& text) {
    if (text.ok() && *text == servers_.cluster.ca_pem.view()) return;
    const absl::Status status =
        text.ok() ? base::TrustBundle::Parse(*text).status() : text.status();
    if (!status.ok()) {
      return env_.log.Warning("Ignoring an unusable CA file, and keeping what it last held",
                              {{"path", given_cluster_.ca_file}, {"err", status}});
    }
    env_.log.Info("Trusting the CA file's new content", {{"path", given_cluster_.ca_file}});
    servers_.cluster.ca_pem = base::SharedString(*text);
    AnnounceCluster();
  }

  void AnnounceCluster() {
    servers_.changed.Emit();
    if (channel_) recovery_.Soon();
  }

  base::Env& env_;
  Transport& transport_;
  const std::string part_;
  Cluster given_cluster_;
  Servers servers_;
  Counts counts_;
  bool outage_ = false;          // Something has failed since the last success.
  bool channel_failed_ = false;  // Connecting has failed since it last succeeded.
  base::MonoTime next_recovery_;
  base::MonoTime last_request_;  // When a request last began or ended.
  std::set<std::string> logged_warnings_;
  base::Signal<> recovered_;
  base::Signal<int> answered_;
  base::Waker recovery_;
  base::Handle ca_follower_;
  base::Handle idle_check_;
  std::shared_ptr<Channel> channel_;
  // A client with no credential sends its requests along with its first proof, and only that one.
  std::weak_ptr<Channel> first_candidate_;
  bool has_had_candidate_ = false;
  uint64_t next_id_ = 0;
  const std::shared_ptr<Exchanges> exchanges_ = std::make_shared<Exchanges>();
};

}  // namespace

int HttpStatus(const absl::Status& status) { return ReplyStatus(status); }

std::unique_ptr<Client> Client::Create(base::Env& env, Transport& transport, std::string part) {
  return std::make_unique<ClientImpl>(env, transport, std::move(part));
}

}  // namespace mooring::kube
