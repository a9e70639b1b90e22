#include "kube/client/client.h"

#include "base/env/file_follower.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "base/pki/x509.h"
#include "kube/client/channel.h"
#include "kube/client/dialer.h"
#include "kube/client/exchange.h"
#include "kube/wire/wire.h"

namespace mooring::kube {
namespace {

// Two parts that each succeed and then fail would otherwise keep waking one another. No part
// backs off for longer than this anyway.
constexpr absl::Duration kRecoveryInterval = absl::Seconds(5);

bool SameCredential(const Credential& a, const Credential& b) {
  return SamePair(a.pair.get(), b.pair.get()) && a.token == b.token &&
         a.token_file == b.token_file && a.exec == b.exec;
}

class ClientImpl final : public Client {
 public:
  ClientImpl(base::Env& env, Transport& transport, std::string part)
      : env_(env),
        transport_(transport),
        part_(std::move(part)),
        next_recovery_(env.loop.Mono()),
        recovery_(env.loop, [this] { recovered_.Emit(); }) {}

  ~ClientImpl() override {
    // A callback may own the handle of another exchange, which must not find the map half gone.
    const Exchanges exchanges = std::exchange(*exchanges_, {});
    env_.waits.Clear(part_);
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
  }

  base::Handle ProveCredential(Credential credential, Request probe,
                               std::function<void(absl::Status)> done) override {
    // The exchange's callbacks must not own the channel, since they may outlive the client.
    std::shared_ptr<Channel> channel = NewChannel(std::move(credential));
    const std::weak_ptr<Channel> weak = channel;
    return Start(std::move(probe), std::move(channel), nullptr,
                 [this, weak, done = std::move(done)](const absl::StatusOr<std::string>& reply) {
                   const int status = reply.ok() ? 200 : HttpStatus(reply.status());
                   if (status == 0 || status == 401 || status >= 500) return done(reply.status());
                   Adopt(weak.lock());
                   env_.waits.Clear(part_);
                   done(absl::OkStatus());
                 });
  }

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

  const std::string& ca_pem() const override { return servers_.cluster.ca_pem; }

  base::Handle OnClusterChanged(std::function<void()> callback) override {
    return servers_.changed.Subscribe(std::move(callback));
  }

  std::string endpoint() const override { return channel_ ? channel_->url() : ""; }
  const Counts& counts() const override { return counts_; }

 private:
  struct Pending {
    std::shared_ptr<Channel> candidate;  // Set if the exchange is to prove it.
    std::unique_ptr<Exchange> exchange;
  };
  using Exchanges = std::map<uint64_t, Pending>;

  std::shared_ptr<Channel> NewChannel(Credential credential) {
    return std::make_shared<Channel>(env_, transport_, servers_, std::move(credential));
  }

  void Adopt(std::shared_ptr<Channel> channel) {
    channel->Observe({.troubled =
                          [this](const Wait& wait) {
                            outage_ = true;
                            env_.waits.Set(part_, wait);
                          },
                      .connected =
                          [this] {
                            if (std::exchange(outage_, false)) recovery_.Soon();
                            env_.waits.Clear(part_);
                          }});
    channel_ = std::move(channel);
    outage_ = false;
    recovery_.Soon();
  }

  base::Handle Start(Request request, std::shared_ptr<Channel> candidate,
                     std::function<void(absl::string_view)> data,
                     std::function<void(absl::StatusOr<std::string>)> done) {
    const uint64_t id = next_id_++;
    const auto forget = [weak = std::weak_ptr(exchanges_), id] {
      if (const auto exchanges = weak.lock()) exchanges->extract(id);
    };
    Exchange::Callbacks callbacks{
        .channel = [this, id] { return ChannelFor(exchanges_->at(id)); },
        .tried = [this](const std::string& method, int status,
                        const Channel* channel) { OnTried(method, status, channel); },
        .data = std::move(data),
        .done =
            [forget, done = std::move(done)](absl::StatusOr<std::string> reply) {
              done(std::move(reply));
              forget();
            }};
    (*exchanges_)[id] = {std::move(candidate), std::make_unique<Exchange>(env_, std::move(request),
                                                                          std::move(callbacks))};
    return base::Handle(forget);
  }

  std::shared_ptr<Channel> ChannelFor(const Pending& pending) const {
    if (servers_.cluster.servers.empty()) return nullptr;
    return pending.candidate ? pending.candidate : channel_;
  }

  void OnTried(const std::string& method, int status, const Channel* channel) {
    ++counts_[{method, status}];
    if (channel == nullptr || channel != channel_.get()) return;
    if (status == 0 || status == 401 || status == 429 || status >= 500) {
      outage_ = true;
    } else if (std::exchange(outage_, false)) {
      const base::MonoTime now = env_.loop.Mono();
      if (next_recovery_ <= now) {
        next_recovery_ = now + kRecoveryInterval;
        recovery_.Soon();
      }
    }
    if (status == 0) return;
    if (status < 500) env_.waits.Clear(part_);
    answered_.Emit(status);
  }

  void OnCaFile(const absl::StatusOr<std::string>& text) {
    if (text.ok() && *text == servers_.cluster.ca_pem) return;
    const absl::Status status = text.ok() ? base::ParseCertificates(*text).status() : text.status();
    if (!status.ok()) {
      return env_.log.Warning("Ignoring an unusable CA file, and keeping what it last held",
                              {{"path", given_cluster_.ca_file}, {"err", status}});
    }
    env_.log.Info("Trusting the CA file's new content", {{"path", given_cluster_.ca_file}});
    servers_.cluster.ca_pem = *text;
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
  bool outage_ = false;  // Something has failed since the last success.
  base::MonoTime next_recovery_;
  base::Signal<> recovered_;
  base::Signal<int> answered_;
  base::Waker recovery_;
  base::Handle ca_follower_;
  std::shared_ptr<Channel> channel_;
  uint64_t next_id_ = 0;
  const std::shared_ptr<Exchanges> exchanges_ = std::make_shared<Exchanges>();
};

}  // namespace

int HttpStatus(const absl::Status& status) { return ReplyStatus(status); }

std::unique_ptr<Client> Client::Create(base::Env& env, Transport& transport, std::string part) {
  return std::make_unique<ClientImpl>(env, transport, std::move(part));
}

}  // namespace mooring::kube
