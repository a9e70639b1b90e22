#include "mooring/agent.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/env/watchdog.h"
#include "base/event/real_loop.h"
#include "base/thread/hook_runner.h"
#include "base/thread/mutex.h"
#include "base/thread/no_throw.h"
#include "base/thread/run_with_limit.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kubelet/config/complete.h"
#include "kubelet/config/node_config.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/gateway/rotate.h"
#include "kubelet/group.h"
#include "kubelet/pods/pod_status.h"
#include "kubelet/running_agent.h"
#include "kubelet/runtime/agent_pods.h"
#include "kubelet/server/ports.h"
#include "nodestatus/config/checks.h"

namespace mooring::kubelet {
namespace {

using base::NoThrow;

// Checks the files that the options name. A check that hangs is skipped with a warning, because the
// node may not need that file. If it does, it reads the file off the loop and shows a wait.
absl::Status CheckFiles(Options& options, const NodeConfig& config,
                        const std::shared_ptr<ClientCa>& client_ca) {
  const std::pair<const char*, std::function<absl::Status()>> checks[] = {
      {"--kubeconfig and --bootstrap-kubeconfig",
       [client = config.client] { return certmgr::CheckClientFiles(base::RealFiles(), client); }},
      {"the serving certificate's files",
       [serving = config.serving] {
         return serving ? certmgr::CheckServingFiles(*base::RealFiles(), *serving)
                        : absl::OkStatus();
       }},
      {"--client-ca-file", [options, client_ca] { return Ports::Check(options, *client_ca); }}};
  for (const auto& [what, check] : checks) {
    if (const std::optional<absl::Status> result =
            base::RunWithLimit(check, base::kOperationLimit)) {
      MOORING_TRY(*result);
    } else {
      options.warnings.push_back(absl::StrCat("Starting without a check of ", what,
                                              ", since reading has taken more than ",
                                              absl::FormatDuration(base::kOperationLimit)));
    }
  }
  return absl::OkStatus();
}

// `group` is null for an Agent that has none.
std::unique_ptr<base::HookRunner> NewHookRunner(const Options& options, const LogSink& log,
                                                const Group* group) {
  const bool groups_log = group != nullptr && !log;
  LogSink sink = log ? log : base::WriteToStderr;
  return std::make_unique<base::HookRunner>(
      groups_log ? group->log() : std::move(sink), options.verbosity,
      base::HookOptions{.node = options.node_name,
                        .sink_blocks = !groups_log,
                        .keep_idle_threads = group == nullptr});
}

}  // namespace

// An Agent goes through the phases kNew, kRunning, kStopping and kStopped, and never back.
//
// The first caller of Stop destroys the RunningAgent, and other callers wait until it has. That
// step waits for no hook, so a hook may be any of these callers. Then every caller shuts the
// HookRunner down, which waits for the hooks. The hooks, the loop and the gateway last until the
// Agent is destroyed, so a hook that is still running after its own call of Stop can use them all.
class Agent::Impl {
 public:
  Impl(Options options, NodeConfig config, std::shared_ptr<ClientCa> client_ca, Hooks hooks,
       std::unique_ptr<base::HookRunner> runner, std::shared_ptr<Group> group)
      : options_(std::move(options)),
        config_(std::move(config)),
        client_ca_(std::move(client_ca)),
        hooks_(std::move(hooks)),
        hook_runner_(std::move(runner)),
        group_(std::move(group)) {}

  // A shared loop goes on, so the tasks that the hooks have posted to it must run first.
  ~Impl() {
    base::CatchExceptions([this] { loop_.Run([] {}); }).IgnoreError();
  }

  absl::Status Start() {
    const base::MutexLock lock(mutex_);
    if (phase_ != Phase::kNew) return absl::FailedPreconditionError("an Agent starts only once");
    MOORING_ASSIGN(std::unique_ptr<RunningAgent> running,
                   RunningAgent::Open(
                       {*group_, gateway_, options_, config_, client_ca_, hooks_, *hook_runner_}));
    const std::map<std::string, Facts> facts = early_facts_;
    const std::vector<HealthCheck> checks = checks_;
    loop_.Run([&] {
      running->Begin(
          [this] { hook_runner_->AddQueue("on_stopped").Post([this] { StopForDeletedNode(); }); });
      member_ = &running->member();
      pods_.Connect(running->pods());
      for (const auto& [source, reported] : facts) Publish(source, reported);
      for (const HealthCheck& check : checks) running->AddHealthCheck(check);
    });
    early_facts_.clear();
    running_ = std::move(running);
    phase_ = Phase::kRunning;
    return absl::OkStatus();
  }

  void Stop() {
    stop_requested_ = true;
    StopWorkAndHooks();
  }

  absl::Status SetFacts(const std::string& source, Facts facts) {
    MOORING_TRY(nodestatus::CheckFacts(facts));
    base::MutexLock lock(mutex_);
    if (phase_ == Phase::kNew) {
      early_facts_[source] = std::move(facts);
      return absl::OkStatus();
    }
    lock.Unlock();
    return gateway_.Run([&] { Publish(source, std::move(facts)); });
  }

  absl::Status AddHealthCheck(HealthCheck check) {
    if (!check.check || check.period <= absl::ZeroDuration()) {
      return absl::InvalidArgumentError(
          absl::StrCat("health check ", check.name, " needs a function and a period above zero"));
    }
    const base::MutexLock lock(mutex_);
    if (phase_ >= Phase::kStopping) return absl::CancelledError("the agent has stopped");
    if (std::ranges::count(checks_, check.name, &HealthCheck::name) > 0) {
      return absl::AlreadyExistsError(absl::StrCat("there is a health check named ", check.name));
    }
    checks_.push_back(check);
    if (RunningAgent* running = running_.get()) {
      loop_.Run([&] { running->AddHealthCheck(std::move(check)); });
    }
    return absl::OkStatus();
  }

  absl::Status ReportNotReady(const std::string& message, absl::Duration timeout) {
    const std::string why = absl::StrCat("the node agent is stopping: ", message);
    MOORING_TRY(gateway_.Run([&] {
      member_->presence().SetFacts(nodestatus::Rank::kBuiltIn, "shutdown", {.not_ready = {why}});
    }));
    const std::string printable = base::Printable(why);
    return WaitUntil(timeout, [&](const nodestatus::Presence::State& state) {
      return std::ranges::any_of(state.conditions, [&](const Condition& condition) {
        return condition.type == "Ready" &&
               absl::StrContains(base::Printable(condition.message), printable);
      });
    });
  }

  AgentStatus Status() {
    AgentStatus status;
    NoThrow([&] {
      status.node_name = options_.node_name;
      return gateway_.Run([&] { status = member_->Status(); });
    }).IgnoreError();
    return status;
  }

  absl::Status WaitUntil(absl::Duration timeout,
                         const std::function<bool(const nodestatus::Presence::State&)>& condition) {
    return gateway_.Until(
        {timeout}, [this](auto changed) { return member_->Subscribe(std::move(changed)); },
        [&] { return condition(member_->presence().state()); });
  }

  absl::StatusOr<CertificateInfo> Rotate(CertificateKind kind, absl::Duration timeout) {
    return gateway_.AwaitValue<CertificateInfo>({timeout}, [&](auto done) {
      const bool client = kind == CertificateKind::kClient;
      return RotateCertificate(client ? &member_->client_keeper() : member_->serving_keeper(),
                               std::move(done));
    });
  }

  absl::StatusOr<std::string> Call(kube::Request request) {
    request.for_embedder = true;
    return gateway_.AwaitValue<std::string>(
        {}, [&](auto done) { return member_->client().Call(std::move(request), std::move(done)); });
  }

  PodServices& pods() { return pods_; }

 private:
  enum class Phase { kNew, kRunning, kStopping, kStopped };

  void Publish(const std::string& source, Facts facts) {
    member_->presence().SetFacts(nodestatus::Rank::kEmbedder, "embedder/" + source,
                                 std::move(facts));
  }

  void StopWorkAndHooks() {
    base::MutexLock lock(mutex_);
    if (phase_ < Phase::kStopping) {
      phase_ = Phase::kStopping;
      std::unique_ptr<RunningAgent> running = std::move(running_);
      lock.Unlock();
      running.reset();
      lock.Lock();
      phase_ = Phase::kStopped;
      mutex_.NotifyAll();
    }
    mutex_.Await([this]()
                     ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return phase_ == Phase::kStopped; });
    lock.Unlock();
    hook_runner_->Shutdown();
  }

  // This runs as a hook, so a Stop on one of the embedder's own threads waits for it.
  void StopForDeletedNode() {
    StopWorkAndHooks();
    if (!stop_requested_ && hooks_.on_stopped) hooks_.on_stopped();
  }

  const Options options_;
  const NodeConfig config_;
  const std::shared_ptr<ClientCa> client_ca_;
  const Hooks hooks_;
  const std::unique_ptr<base::HookRunner> hook_runner_;
  const std::shared_ptr<Group> group_;
  base::RealLoop& loop_ = group_->loop();
  Gateway gateway_{loop_};
  AgentPods pods_{gateway_, *hook_runner_};
  Member* member_ = nullptr;  // It is used on the loop, and only while the gateway is open.
  std::atomic<bool> stop_requested_ = false;

  base::Mutex mutex_;  // The loop never takes it.
  Phase phase_ ABSL_GUARDED_BY(mutex_) = Phase::kNew;
  std::unique_ptr<RunningAgent> running_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Facts> early_facts_ ABSL_GUARDED_BY(mutex_);  // Those set before Start.
  std::vector<HealthCheck> checks_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<std::unique_ptr<Agent>> Agent::Create(Options options, Hooks hooks) {
  return NoThrow([&]() -> absl::StatusOr<std::unique_ptr<Agent>> {
    // No copy of the options may keep the group alive, since the loop destroys some.
    std::shared_ptr<Group> group =
        std::static_pointer_cast<Group>(std::exchange(options.group, {}));
    if (hooks.on_pod || hooks.on_pods_listed) options.accept_pods = true;
    for (const auto& [prefix, handler] : hooks.routes) {
      if (!absl::StartsWith(prefix, "/") || !handler) {
        return absl::InvalidArgumentError(
            absl::StrCat("route \"", prefix, "\" needs a leading / and a handler"));
      }
    }
    MOORING_ASSIGN(options, Complete(std::move(options)));
    MOORING_ASSIGN(NodeConfig config, ParseNodeConfig(options));
    const auto client_ca = std::make_shared<ClientCa>();
    if (!group || !group->fleet().files) MOORING_TRY(CheckFiles(options, config, client_ca));
    std::unique_ptr<base::HookRunner> runner = NewHookRunner(options, hooks.log, group.get());
    if (!group) {
      MOORING_ASSIGN(group, Group::ForOneAgent(runner->log()));
    }
    return std::unique_ptr<Agent>(
        new Agent(std::make_unique<Impl>(std::move(options), std::move(config), client_ca,
                                         std::move(hooks), std::move(runner), std::move(group))));
  });
}

absl::StatusOr<std::unique_ptr<Agent>> Agent::Create(int argc, const char* const* argv,
                                                     Hooks hooks) {
  return NoThrow([&]() -> absl::StatusOr<std::unique_ptr<Agent>> {
    MOORING_ASSIGN(Options options, OptionsFromFlags({argv + std::min(argc, 1), argv + argc}));
    return Create(std::move(options), std::move(hooks));
  });
}

Agent::Agent(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

// Hooks may call this object until it has stopped, so it stops before any member is destroyed.
Agent::~Agent() { Stop(); }

absl::Status Agent::Start() {
  return NoThrow([&] { return impl_->Start(); });
}

void Agent::Stop() {
  base::CatchExceptions([&] { impl_->Stop(); }).IgnoreError();
}

absl::Status Agent::StopNotReady(const std::string& message, absl::Duration timeout) {
  absl::Status reported = NoThrow([&] { return impl_->ReportNotReady(message, timeout); });
  Stop();
  return reported;
}

absl::Status Agent::SetFacts(const std::string& source, Facts facts) {
  return NoThrow([&] { return impl_->SetFacts(source, std::move(facts)); });
}

absl::Status Agent::AddHealthCheck(const std::string& name, std::function<absl::Status()> check,
                                   absl::Duration period) {
  return NoThrow([&] { return impl_->AddHealthCheck({name, std::move(check), period}); });
}

AgentStatus Agent::Status() const { return impl_->Status(); }

absl::Status Agent::WaitForFirstReport(absl::Duration timeout) {
  return NoThrow([&] {
    return impl_->WaitUntil(timeout,
                            [](const auto& state) { return state.last_report.has_value(); });
  });
}

absl::Status Agent::WaitForReady(absl::Duration timeout) {
  return NoThrow(
      [&] { return impl_->WaitUntil(timeout, [](const auto& state) { return state.ready; }); });
}

absl::StatusOr<CertificateInfo> Agent::Rotate(CertificateKind kind, absl::Duration timeout) {
  return NoThrow([&] { return impl_->Rotate(kind, timeout); });
}

absl::StatusOr<std::string> Agent::Call(const ApiRequest& request) {
  return NoThrow([&] {
    return impl_->Call({.method = request.method,
                        .target = request.target,
                        .body = request.body,
                        .content_type = request.content_type,
                        .accept = std::string(kube::kJson),
                        .timeout = request.timeout});
  });
}

absl::Status Agent::SetPodStatus(const Pod& pod, const std::string& status_json) {
  return NoThrow([&]() -> absl::Status {
    MOORING_ASSIGN(kube::Request request, PodStatusPatch(pod, status_json));
    return impl_->Call(std::move(request)).status();
  });
}

PodServices& Agent::pods() { return impl_->pods(); }

}  // namespace mooring::kubelet
