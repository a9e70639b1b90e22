#include "mooring/agent.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/event/real_loop.h"
#include "base/thread/callback_thread.h"
#include "base/util/try.h"
#include "kubelet/config/complete.h"
#include "kubelet/config/node_config.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/gateway/rotate.h"
#include "kubelet/pods/pod_status.h"
#include "kubelet/running_agent.h"
#include "kubelet/server/ports.h"
#include "nodestatus/config/checks.h"

namespace mooring::kubelet {

class Agent::Impl {
 public:
  Impl(Options options, NodeConfig config, Hooks hooks, std::unique_ptr<base::RealLoop> loop)
      : options_(std::move(options)),
        config_(std::move(config)),
        hooks_(std::move(hooks)),
        log_(base::NonBlockingSink(hooks_.log ? hooks_.log : base::WriteToStderr),
             options_.verbosity),
        loop_(std::move(loop)),
        self_stop_(log_) {}

  ~Impl() {
    Stop();
    std::unique_lock lock(mutex_);
    stopped_.wait(lock, [this] { return phase_ == Phase::kStopped; });
  }

  absl::Status Start() {
    const std::lock_guard lock(mutex_);
    if (phase_ != Phase::kNew) return absl::FailedPreconditionError("an Agent starts only once");
    MOORING_ASSIGN(running_,
                   RunningAgent::Open({*loop_, gateway_, options_, config_, hooks_, log_}));
    phase_ = Phase::kRunning;
    loop_->Run([this] {
      Member& member = running_->Begin([this] { StopForDeletedNode(); });
      member_ = &member;
      for (auto& [source, facts] : std::exchange(early_facts_, {}))
        Apply(member, source, std::move(facts));
      for (const HealthCheck& check : checks_) running_->AddHealthCheck(check);
    });
    return absl::OkStatus();
  }

  // False if another call had begun to. That one is not waited for: it may be waiting for a hook
  // which is this caller.
  bool Stop() {
    std::unique_lock lock(mutex_);
    if (phase_ >= Phase::kStopping) return false;
    phase_ = Phase::kStopping;
    std::unique_ptr<RunningAgent> running = std::move(running_);
    lock.unlock();
    running.reset();
    lock.lock();
    phase_ = Phase::kStopped;
    stopped_.notify_all();
    return true;
  }

  absl::Status SetFacts(const std::string& source, Facts facts) {
    const std::lock_guard lock(mutex_);
    if (phase_ == Phase::kNew) {
      early_facts_[source] = std::move(facts);
      return absl::OkStatus();
    }
    return With([&](Member& member) { Apply(member, source, std::move(facts)); });
  }

  absl::Status AddHealthCheck(HealthCheck check) {
    const std::lock_guard lock(mutex_);
    if (phase_ >= Phase::kStopping) return absl::CancelledError("the agent has stopped");
    if (std::ranges::count(checks_, check.name, &HealthCheck::name) > 0) {
      return absl::AlreadyExistsError(absl::StrCat("there is a health check named ", check.name));
    }
    checks_.push_back(check);
    if (running_) loop_->Run([&] { running_->AddHealthCheck(std::move(check)); });
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Call(kube::Request request) {
    request.for_embedder = true;
    return gateway_.AwaitValue<std::string>(
        {}, [&](auto done) { return member_->client().Call(std::move(request), std::move(done)); });
  }

  const Options& options() const { return options_; }
  absl::Status With(const std::function<void(Member&)>& action) {
    return gateway_.Run([&] { action(*member_); });
  }
  absl::Status Until(const Gateway::Limit& limit, const std::function<bool(Member&)>& condition) {
    return gateway_.Until(
        limit, [this](auto changed) { return member_->Subscribe(std::move(changed)); },
        [&] { return condition(*member_); });
  }
  absl::StatusOr<CertificateInfo> Rotate(CertificateKind kind, const Gateway::Limit& limit) {
    return gateway_.AwaitValue<CertificateInfo>(limit, [&](auto done) {
      return RotateCertificate(
          kind == CertificateKind::kClient ? &member_->client_keeper() : member_->serving_keeper(),
          std::move(done));
    });
  }

 private:
  enum class Phase { kNew, kRunning, kStopping, kStopped };

  static void Apply(Member& member, const std::string& source, Facts facts) {
    member.presence().SetFacts(nodestatus::Rank::kEmbedder, "embedder/" + source, std::move(facts));
  }

  void StopForDeletedNode() {
    self_stop_.Post([this] {
      if (Stop() && hooks_.on_stopped) hooks_.on_stopped();
    });
  }

  const Options options_;
  const NodeConfig config_;
  const Hooks hooks_;
  const base::Logger log_;
  const std::unique_ptr<base::RealLoop> loop_;
  Member* member_ = nullptr;
  Gateway gateway_{*loop_};

  std::mutex mutex_;  // Guards the five below. The loop never takes it.
  std::condition_variable stopped_;
  Phase phase_ = Phase::kNew;
  std::unique_ptr<RunningAgent> running_;
  std::map<std::string, Facts> early_facts_;
  std::vector<HealthCheck> checks_;

  base::CallbackThread self_stop_;
};

absl::StatusOr<std::unique_ptr<Agent>> Agent::Create(Options options, Hooks hooks) {
  if (hooks.on_pod) options.accept_pods = true;
  for (const auto& [prefix, handler] : hooks.routes) {
    if (!absl::StartsWith(prefix, "/") || !handler) {
      return absl::InvalidArgumentError(
          absl::StrCat("route \"", prefix, "\" needs a leading / and a handler"));
    }
  }
  MOORING_ASSIGN(options, Complete(std::move(options)));
  MOORING_ASSIGN(NodeConfig config, ParseNodeConfig(options));
  MOORING_TRY(certmgr::CheckClientFiles(base::RealFiles(), config.client));
  if (config.serving) MOORING_TRY(certmgr::CheckServingFiles(*base::RealFiles(), *config.serving));
  MOORING_TRY(Ports::Check(options));
  MOORING_ASSIGN(std::unique_ptr<base::RealLoop> loop, base::RealLoop::Start());
  return std::unique_ptr<Agent>(new Agent(std::make_unique<Impl>(
      std::move(options), std::move(config), std::move(hooks), std::move(loop))));
}

absl::StatusOr<std::unique_ptr<Agent>> Agent::Create(int argc, const char* const* argv,
                                                     Hooks hooks) {
  MOORING_ASSIGN(Options options, OptionsFromFlags({argv + std::min(argc, 1), argv + argc}));
  return Create(std::move(options), std::move(hooks));
}

Agent::Agent(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

// Hooks may call this object until it has stopped.
Agent::~Agent() { Stop(); }

absl::Status Agent::Start() { return impl_->Start(); }

void Agent::Stop() { impl_->Stop(); }

absl::Status Agent::StopNotReady(const std::string& message, absl::Duration timeout) {
  const std::string why = absl::StrCat("the node agent is stopping: ", message);
  absl::Status status = impl_->With([&](Member& member) {
    member.presence().SetFacts(nodestatus::Rank::kBuiltIn, "shutdown", {.not_ready = {why}});
  });
  status.Update(impl_->Until({timeout}, [&](Member& member) {
    return std::ranges::any_of(
        member.presence().state().conditions, [&](const Condition& condition) {
          return condition.type == "Ready" && absl::StrContains(condition.message, why);
        });
  }));
  Stop();
  return status;
}

absl::Status Agent::SetFacts(const std::string& source, Facts facts) {
  MOORING_TRY(nodestatus::CheckFacts(facts));
  return impl_->SetFacts(source, std::move(facts));
}

absl::Status Agent::AddHealthCheck(const std::string& name, std::function<absl::Status()> check,
                                   absl::Duration period) {
  if (!check || period <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError(
        absl::StrCat("health check ", name, " needs a function and a period above zero"));
  }
  return impl_->AddHealthCheck({name, std::move(check), period});
}

AgentStatus Agent::Status() const {
  AgentStatus status{.node_name = impl_->options().node_name};
  impl_->With([&](Member& member) { status = member.Status(); }).IgnoreError();
  return status;
}

absl::Status Agent::WaitForFirstReport(absl::Duration timeout) {
  return impl_->Until(
      {timeout}, [](Member& member) { return member.presence().state().last_report.has_value(); });
}

absl::Status Agent::WaitForReady(absl::Duration timeout) {
  return impl_->Until({timeout}, [](Member& member) { return member.presence().state().ready; });
}

absl::StatusOr<CertificateInfo> Agent::Rotate(CertificateKind kind, absl::Duration timeout) {
  return impl_->Rotate(kind, {timeout});
}

absl::StatusOr<std::string> Agent::Call(const ApiRequest& request) {
  return impl_->Call({.method = request.method,
                      .target = request.target,
                      .body = request.body,
                      .content_type = request.content_type,
                      .accept = std::string(kube::kJson),
                      .timeout = request.timeout});
}

absl::Status Agent::SetPodStatus(const Pod& pod, const std::string& status_json) {
  MOORING_ASSIGN(kube::Request request, PodStatusPatch(pod, status_json));
  return impl_->Call(std::move(request)).status();
}

}  // namespace mooring::kubelet
