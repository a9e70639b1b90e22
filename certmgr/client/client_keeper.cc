// The client keeper gathers facts, asks PlanClientCredential what to do, and does it:
//
//   files on the disk (CredentialWatch) --+                          +--> kube::Client's credential
//   the server's answers (Acceptance) ----+--> PlanClientCredential -+--> the Rotator's goal
//   the cluster's clock ------------------+                          +--> KubeconfigWriter
//
// The Rotator renews the certificate through the node's own client while that works, and through a
// second client with the bootstrap kubeconfig when it does not. No new credential replaces one that
// works until the API server has accepted it on a connection of its own.
#include "certmgr/client/client_keeper.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/watchdog.h"
#include "certmgr/client/acceptance.h"
#include "certmgr/client/credential_files.h"
#include "certmgr/client/credential_watch.h"
#include "certmgr/client/kubeconfig_writer.h"
#include "certmgr/client/plan.h"
#include "certmgr/rotation/ca_tracker.h"
#include "certmgr/rotation/rotator.h"

namespace mooring::certmgr {
namespace {

using Bootstrap = absl::StatusOr<LoadedKubeconfig>;

constexpr absl::Duration kBootstrapInterval = absl::Minutes(1);
// A tool that rewrites a file in place leaves it incomplete for a moment.
constexpr absl::Duration kRewriteTime = absl::Seconds(8);

// A bootstrap token is six characters, a dot and sixteen more.
std::string TokenUser(const std::string& token) {
  return token.size() == 23 && token[6] == '.' ? kTokenUserPrefix + token.substr(0, 6) : "";
}

bool IsBroken(const absl::Status& status) { return !status.ok() && !absl::IsNotFound(status); }

Wait KubeconfigUnusable(const std::string& path) {
  return {.reason = base::Reason("KubeconfigUnusable"),
          .message = "the next start would fail, because the kubeconfig does not load",
          .remedy = absl::StrCat("correct ", path, " (--kubeconfig) or the file that it names")};
}

class ClientKeeper final : public Keeper {
 public:
  ClientKeeper(base::Env& env, kube::Transport& transport, kube::Client& client,
               const ClientConfig& config)
      : env_(env),
        transport_(transport),
        client_(client),
        config_(config),
        kubeconfig_loads_(env, "kubeconfig-loads",
                          [this] { return KubeconfigUnusable(config_.kubeconfig); }),
        slot_(env),
        rotator_(
            env, slot_,
            {.purpose = ClientPurpose(),
             .directory = config_.cert_dir,
             .part = "client-certificate",
             .prove = [this](auto pair,
                             auto done) { return ProveIssued(std::move(pair), std::move(done)); },
             .renew_issued = config_.rotate_certificates,
             .machine_directory = config_.machine_directory}),
        waker_(env.loop, [this] { Reconcile(); }),
        cas_(env, slot_, client, base::JoinPath(config_.cert_dir, "mooring-client-cas"),
             [this] { waker_.Soon(); }),
        stored_watch_(
            env,
            [this] {
              return base::FileOperation("reading the credentials of", config_.kubeconfig);
            },
            [store = rotator_.store(), path = config_.kubeconfig, name = config_.node_name] {
              return ReadStoredCredentials(store, path, name);
            },
            [this](StoredCredentials stored) { return OnStored(std::move(stored)); }),
        bootstrap_watch_(
            env, [this] { return base::FileOperation("reading", config_.bootstrap_kubeconfig); },
            [files = env.files, path = config_.bootstrap_kubeconfig] {
              return ReadKubeconfig(*files, path);
            },
            [this](Bootstrap bootstrap) { return OnBootstrap(std::move(bootstrap)); }),
        kubeconfig_(env, rotator_.store(), config_.kubeconfig,
                    [this] { stored_watch_.ReadAgain(); }),
        answers_(client.OnAnswer([this](int http_status) { OnAnswer(http_status); })),
        slot_changed_(slot_.Subscribe([this] { waker_.Soon(); })),
        keys_changed_(env.key_monitor.Subscribe([this] { waker_.Soon(); })) {}

  const CertificateSlot& slot() const override { return slot_; }

  absl::Status Rotate() override {
    if (!config_.rotate_certificates) {
      return absl::FailedPreconditionError(
          "the client certificate is not rotated: rotateCertificates is off");
    }
    if (in_use_ && !IsRenewable(*in_use_)) {
      return absl::FailedPreconditionError(
          absl::StrCat("the credential in ", in_use_->path,
                       " is not rotated: it is not a node's client certificate"));
    }
    rotator_.RotateNow();
    return absl::OkStatus();
  }

 private:
  CredentialWatch<StoredCredentials>::Dependencies OnStored(StoredCredentials stored) {
    for (const absl::Status& problem : stored.problems) {
      if (stored_ && std::ranges::count(stored_->problems, problem) > 0) continue;
      env_.log.Warning("Passing over a file that does not load", {{"err", problem}});
    }
    stored.Share(slot_.pair());
    if (stored.kubeconfig.ok()) ShareCa(stored.kubeconfig->config.cluster);
    const std::optional<StoredCredentials> before = std::exchange(stored_, stored);
    if (stored.kubeconfig.ok() && !kubeconfig_due_ && !kubeconfig_.replacing()) {
      own_cluster_ = stored.kubeconfig->config.cluster;
    }
    if (before) TryOperatorsCredential(*before);
    waker_.Soon();

    std::vector<std::string> paths = UserFiles(stored.kubeconfig);
    std::erase(paths, rotator_.store().current_path());
    paths.insert(paths.end(), {config_.kubeconfig, rotator_.store().current_path()});
    if (own_cluster_) paths.push_back(own_cluster_->ca_file);
    return {paths, IsBroken(stored.kubeconfig.status()) ||
                       (stored.candidates.empty() && !stored.problems.empty())};
  }

  CredentialWatch<Bootstrap>::Dependencies OnBootstrap(Bootstrap bootstrap) {
    const bool replaced = bootstrap_ && bootstrap.ok() && bootstrap->credential.ok() &&
                          (!bootstrap_->ok() || (*bootstrap_)->config != bootstrap->config);
    if (replaced) rotator_.EndBackoff();
    if (bootstrap.ok()) {
      ShareCa(bootstrap->config.cluster);
      bootstrap_cluster_ = bootstrap->config.cluster;
    }
    bootstrap_ = bootstrap;
    waker_.Soon();

    std::vector<std::string> paths = UserFiles(bootstrap);
    paths.push_back(config_.bootstrap_kubeconfig);
    if (bootstrap_cluster_) paths.push_back(bootstrap_cluster_->ca_file);
    return {paths, IsBroken(bootstrap.status())};
  }

  // Both kubeconfigs usually have the same CA, which memory then holds once.
  void ShareCa(kube::Cluster& cluster) const {
    for (const auto* known : {&bootstrap_cluster_, &own_cluster_}) {
      if (*known && (*known)->ca_pem == cluster.ca_pem) cluster.ca_pem = (*known)->ca_pem;
    }
  }

  // Switches to a credential that someone else has put in the kubeconfig or the store, if it works.
  void TryOperatorsCredential(const StoredCredentials& before) {
    if (!in_use_) return;
    std::optional<Candidate> offer;
    if (!SameCredential(stored_->configured, before.configured)) offer = stored_->configured;
    // The store's pair counts only if it is better, since our own writes show up here too, late.
    if (!offer && stored_->current && !SameCredential(stored_->current, before.current)) {
      offer = Choose({*in_use_, *stored_->current}, env_.cluster_clock.Now()).winner;
    }
    if (!offer || SameCredential(offer, in_use_)) return;
    if (!offer->unfit.empty())
      return Choice{.losers = {{offer->path, offer->unfit}}}.LogLosers(env_.log);
    offer_proof_ =
        Prove(env_.loop, client_, offer->credential, [this, offer](const absl::Status& status) {
          if (status.ok()) {
            Use(offer);
            acceptance_.NoteAccepted();
          } else {
            Choice{.losers = {{offer->path, std::string(status.message())}}}.LogLosers(env_.log);
          }
          offer_proof_.Reset();
        });
  }

  void OnAnswer(int http_status) {
    if (http_status >= 500 || !in_use_) return;
    if (http_status == 401 || !acceptance_.accepted()) waker_.Soon();
    if (http_status != 401) return acceptance_.NoteAccepted();
    acceptance_.NoteUnauthorized(in_use_->Fingerprint(), env_.loop.Mono());
  }

  void Reconcile() {
    if (!stored_) return;
    UpdateCluster();
    // A credential whose key is lost will not be accepted again once its connection has gone.
    if (in_use_ && HasLostKey(*in_use_) &&
        std::ranges::count(env_.waits.List(), base::Reason("HandshakeNotSigned"), &Wait::reason) >
            0) {
      acceptance_.NoteSwitched();
    }
    const ClientPlan plan = PlanClientCredential(Situation());
    if (!slot_.loaded() || !SameCredential(plan.choice.winner, in_use_)) {
      plan.choice.LogLosers(env_.log);
      Use(plan.choice.winner);
    }
    Persist();
    JudgeKubeconfig();

    const bool works = plan.action == ClientPlan::Action::kKeep;
    Rotator::Goal goal{.names = NodeNames(config_.node_name),
                       .obstacle = plan.obstacle,
                       .pair_required = false,
                       .ca_changed = cas_.ca_changed(),
                       .no_credential = !works};
    // A connection that is open outlives its key, and can ask for another without a token.
    const bool still_connected = in_use_ && HasLostKey(*in_use_) && acceptance_.accepted();
    const bool bootstraps = plan.action == ClientPlan::Action::kBootstrap && !still_connected;
    if (works || still_connected) goal.requester = {&client_, config_.kubeconfig};
    if (bootstraps) goal.requester = StartBootstrapClient();
    rotator_.SetGoal(std::move(goal));
    if (!bootstraps) bootstrap_client_.reset();
    if (still_connected) waker_.After(absl::Seconds(1));

    // Dates pass and clocks are set with no event to say so.
    if (!acceptance_.accepted()) waker_.PollWallClock();
    if (!works && env_.loop.Mono() < next_bootstrap_) waker_.At(next_bootstrap_);
  }

  ClientSituation Situation() const {
    ClientSituation situation{.config = config_,
                              .stored = *stored_,
                              .has_cluster = own_cluster_ || bootstrap_cluster_,
                              .in_use = in_use_,
                              .accepted = acceptance_.accepted(),
                              .rejected = acceptance_.rejected(),
                              .bootstrapped_recently = env_.loop.Mono() < next_bootstrap_,
                              .now = env_.cluster_clock.Now(),
                              .clock_checked = env_.cluster_clock.known()};
    for (const Candidate& candidate : stored_->candidates) {
      if (HasLostKey(candidate)) situation.keyless.insert(candidate.Fingerprint());
    }
    if (in_use_ && HasLostKey(*in_use_)) situation.keyless.insert(in_use_->Fingerprint());
    if (bootstrap_)
      situation.bootstrap =
          bootstrap_->ok() ? (*bootstrap_)->credential.status() : bootstrap_->status();
    return situation;
  }

  bool HasLostKey(const Candidate& candidate) const {
    return candidate.credential.pair && env_.key_monitor.IsLost(*candidate.credential.pair->key);
  }

  // The bootstrap kubeconfig's cluster is used while the node has none of its own, and while a
  // certificate from that cluster is being proved.
  void UpdateCluster() {
    const auto& cluster =
        proving_bootstrapped_ || !own_cluster_ ? bootstrap_cluster_ : own_cluster_;
    if (cluster) client_.SetCluster(WithExtraServers(*cluster));
  }

  kube::Cluster WithExtraServers(kube::Cluster cluster) const {
    for (const std::string& url : config_.api_servers) {
      if (std::ranges::count(cluster.servers, url) == 0) cluster.servers.push_back(url);
    }
    return cluster;
  }

  bool IsRenewable(const Candidate& candidate) const {
    const auto& pair = candidate.credential.pair;
    return config_.rotate_certificates && pair &&
           pair->leaf().names.common_name == NodeNames(config_.node_name).common_name;
  }

  void Use(const std::optional<Candidate>& candidate) {
    in_use_ = candidate;
    acceptance_.NoteSwitched();
    if (!candidate) return rotator_.UseFound({}, /*renew=*/false);

    in_use_->spare = false;
    const bool from_store = !SameCredential(candidate, stored_->configured);
    store_due_ = (IsRenewable(*candidate) || from_store) &&
                 (!SameCredential(candidate, stored_->current) || !stored_->problems.empty());
    // The last process stopped between storing its first pair and writing the kubeconfig.
    if (from_store && absl::IsNotFound(stored_->kubeconfig.status())) kubeconfig_due_ = true;
    env_.log.Info("Using a credential", {{"path", candidate->path}});
    client_.SetCredential(candidate->credential);
    rotator_.UseFound({candidate->credential.pair, candidate->path}, IsRenewable(*candidate));
  }

  void Persist() {
    // The store's current pair gives way only to one that is known to work.
    if (store_due_ && (acceptance_.accepted() || !stored_->current)) {
      store_due_ = false;
      rotator_.StorePair();
    }
    const std::optional<kube::Cluster>& cluster = own_cluster_ ? own_cluster_ : bootstrap_cluster_;
    if (!cluster) return;
    const bool pair_stored = slot_.path() == rotator_.store().current_path();
    // A new kubeconfig waits for the pair, so that it works as soon as it appears. An existing one
    // may name a server that has gone, so it changes first. After a crash in between, the pending
    // key still leads to the pair.
    if (kubeconfig_due_ && (pair_stored || stored_->kubeconfig.ok())) {
      kubeconfig_due_ = false;
      own_cluster_ = cluster;
      kubeconfig_.Write(*cluster);
    } else if (pair_stored && absl::IsNotFound(stored_->kubeconfig.status())) {
      kubeconfig_.Restore(*cluster);
    }
  }

  // A kubeconfig that is missing is written again if the store has, or will get, a pair for it.
  void JudgeKubeconfig() {
    const absl::StatusOr<LoadedKubeconfig>& kubeconfig = stored_->kubeconfig;
    const absl::Status status =
        kubeconfig.ok() ? kubeconfig->credential.status() : kubeconfig.status();
    const bool only_source = in_use_ && !IsRenewable(*in_use_) && !stored_->current &&
                             in_use_->path != rotator_.store().current_path();
    if (!IsBroken(kubeconfig.status()) && (status.ok() || !only_source))
      return kubeconfig_loads_.Satisfy();
    kubeconfig_loads_.Expect(kRewriteTime);
    kubeconfig_loads_.NoteError(status);
  }

  Requester StartBootstrapClient() {
    if (!bootstrap_client_) {
      env_.log.Info("Bootstrapping a client certificate",
                    {{"kubeconfig", config_.bootstrap_kubeconfig}});
      bootstrap_client_ = kube::Client::Create(env_, transport_, "bootstrap-api-server");
      bootstrap_client_->ExpectCertificate();
    }
    const kube::Credential& credential = *(*bootstrap_)->credential;
    bootstrap_client_->SetCluster(WithExtraServers(*bootstrap_cluster_));
    bootstrap_client_->SetCredential(credential);
    return {bootstrap_client_.get(), config_.bootstrap_kubeconfig, TokenUser(credential.token)};
  }

  base::Handle ProveIssued(std::shared_ptr<const base::KeyPair> pair,
                           std::function<void(absl::Status)> done) {
    proving_bootstrapped_ = bootstrap_client_ != nullptr;
    UpdateCluster();
    const Candidate issued{.credential = {.pair = std::move(pair)},
                           .path = rotator_.store().current_path()};
    return Prove(env_.loop, client_, issued.credential,
                 [this, issued, done = std::move(done)](const absl::Status& status) {
                   if (status.ok()) OnIssuedAccepted(issued);
                   proving_bootstrapped_ = false;
                   UpdateCluster();
                   done(status);
                 });
  }

  void OnIssuedAccepted(const Candidate& issued) {
    if (!acceptance_.rejected().empty()) next_bootstrap_ = env_.loop.Mono() + kBootstrapInterval;
    if (proving_bootstrapped_) {
      own_cluster_ = bootstrap_cluster_;
      kubeconfig_due_ = true;
    }
    in_use_ = issued;
    store_due_ = false;
    acceptance_.NoteAccepted();
  }

  base::Env& env_;
  kube::Transport& transport_;
  kube::Client& client_;
  const ClientConfig& config_;

  // What the files say. Each is unset until it has been read.
  std::optional<StoredCredentials> stored_;
  std::optional<Bootstrap> bootstrap_;
  // The last clusters that they named, which outlast a file that is removed or damaged.
  std::optional<kube::Cluster> own_cluster_;
  std::optional<kube::Cluster> bootstrap_cluster_;

  std::optional<Candidate> in_use_;
  Acceptance acceptance_;
  bool store_due_ = false;       // The credential in use should become the store's current pair.
  bool kubeconfig_due_ = false;  // The kubeconfig should be rewritten to name that pair.

  std::unique_ptr<kube::Client> bootstrap_client_;  // Null except during a bootstrap.
  bool proving_bootstrapped_ = false;
  base::MonoTime next_bootstrap_{-absl::InfiniteDuration()};

  base::Watchdog kubeconfig_loads_;
  CertificateSlot slot_;
  Rotator rotator_;
  base::Waker waker_;
  CaTracker cas_;
  CredentialWatch<StoredCredentials> stored_watch_;
  CredentialWatch<Bootstrap> bootstrap_watch_;
  KubeconfigWriter kubeconfig_;
  base::Handle offer_proof_;
  base::Handle answers_;
  base::Handle slot_changed_;
  base::Handle keys_changed_;
};

}  // namespace

std::unique_ptr<Keeper> StartClientKeeper(base::Env& env, kube::Transport& transport,
                                          kube::Client& client, const ClientConfig& config) {
  return std::make_unique<ClientKeeper>(env, transport, client, config);
}

}  // namespace mooring::certmgr
