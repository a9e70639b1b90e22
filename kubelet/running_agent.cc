#include "kubelet/running_agent.h"

#include <utility>

#include "base/fs/directory_lock.h"
#include "base/util/try.h"
#include "base/util/version.h"
#include "kube/transport/http2_transport.h"
#include "kubelet/control/server.h"
#include "kubelet/cri/runtime_monitor.h"
#include "kubelet/csi/plugin_watcher.h"
#include "kubelet/pods/stray_pods.h"

namespace mooring::kubelet {

RunningAgent::RunningAgent(Wiring wiring) : wiring_(wiring), observers_(wiring.hooks, wiring.log) {}

absl::StatusOr<std::unique_ptr<RunningAgent>> RunningAgent::Open(Wiring wiring) {
  const Options& options = wiring.options;
  std::unique_ptr<RunningAgent> agent(new RunningAgent(wiring));
  const auto lock = [&]() -> absl::Status {
    if (agent->cert_dir_lock_) return absl::OkStatus();
    MOORING_ASSIGN(agent->cert_dir_lock_, base::LockDirectory(options.cert_dir, 0755));
    return absl::OkStatus();
  };
  // A second copy should hear of the lock and not of the port, but a refused port or CA file must
  // leave no new directory behind.
  MOORING_ASSIGN(const base::FileKind kind, base::RealFiles()->Kind(options.cert_dir));
  if (kind != base::FileKind::kMissing) MOORING_TRY(lock());
  MOORING_ASSIGN(agent->ports_, Ports::Listen(options, wiring.log));
  MOORING_TRY(lock());
  return agent;
}

Member& RunningAgent::Begin(std::function<void()> node_deleted) {
  const auto& [loop, gateway, options, config, hooks, log] = wiring_;
  log.Info("Starting",
           {{"version", base::kVersion}, {"node", options.node_name}, {"port", ports_->port()}});
  for (const std::string& note : options.notes) log.Info(note);
  for (const std::string& warning : options.warnings) log.Warning(warning);

  env_ = std::make_unique<base::Env>(loop, base::RealFiles(), base::RandomKeys(), log);
  transport_ = kube::NewHttp2Transport(loop);
  member_ = std::make_unique<Member>(Member::Wiring{.env = *env_,
                                                    .transport = *transport_,
                                                    .host = nodestatus::RealHost(),
                                                    .config = config,
                                                    .port = ports_->port(),
                                                    .node_deleted = std::move(node_deleted)});
  pods_ = std::make_unique<PodSource>(*env_, member_->client(), options.node_name, hooks.list_pods);
  work_ = observers_.Subscribe(*member_, *pods_);
  nodestatus::Presence& presence = member_->presence();
  if (!options.container_runtime_endpoint.empty()) {
    work_.push_back(
        MonitorRuntime(*env_, member_->informer(),
                       {options.container_runtime_endpoint, options.image_service_endpoint},
                       [&presence](Facts facts) {
                         presence.SetFacts(nodestatus::Rank::kBuiltIn, "runtime", std::move(facts));
                       }));
  }
  if (!options.accept_pods)
    work_.push_back(WarnOfStrayPods(*env_, member_->client(), presence, options.node_name));
  if (options.enable_csi_plugins) {
    work_.push_back(WatchCsiPlugins(*env_, presence, options.root_dir));
  } else {
    member_->presence().CsiDriversKnown();
  }
  if (options.enable_control_api) {
    work_.push_back(control::Serve(
        {.loop = loop,
         .root_dir = options.root_dir,
         .lease_duration = options.node_lease_duration,
         .env = *env_,
         .presence = presence,
         .client_keeper = member_->client_keeper(),
         .serving_keeper = member_->serving_keeper(),
         .pods = *pods_,
         .status = [this] { return member_->Status(); },
         .subscribe = [this](auto changed) { return member_->Subscribe(std::move(changed)); }}));
  }
  const certmgr::Keeper* serving = member_->serving_keeper();
  ports_->Serve({.loop = loop,
                 .options = options,
                 .env = *env_,
                 .client = member_->client(),
                 .presence = presence,
                 .client_certificate = member_->client_keeper().slot(),
                 .serving_certificate = serving != nullptr ? &serving->slot() : nullptr,
                 .pods = *pods_},
                {.container_logs = hooks.container_logs,
                 .exec = hooks.exec,
                 .attach = hooks.attach,
                 .port_forward = hooks.port_forward,
                 .extra = hooks.routes});
  gateway.Open(env_->waits);
  return *member_;
}

void RunningAgent::AddHealthCheck(HealthCheck check) {
  check_threads_.push_back(std::make_unique<base::CallbackThread>(wiring_.log));
  work_.push_back(
      RunHealthCheck(wiring_.loop, member_->presence(), *check_threads_.back(), std::move(check)));
}

RunningAgent::~RunningAgent() {
  // Handlers and hooks may be blocked in the gateway, so that goes before any thread is waited for.
  wiring_.loop.Run([this] {
    wiring_.gateway.Close();
    work_.clear();
  });
  ports_.reset();
  if (pods_) pods_->JoinEmbedder();
  wiring_.loop.Run([this] {
    pods_.reset();
    member_.reset();
    transport_.reset();
    env_.reset();
  });
}

}  // namespace mooring::kubelet
