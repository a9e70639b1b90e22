#include "kubelet/running_agent.h"

#include <utility>

#include "base/env/thread_waits.h"
#include "base/util/try.h"
#include "base/util/version.h"
#include "kubelet/control/server.h"
#include "kubelet/cri/runtime_monitor.h"
#include "kubelet/csi/plugin_watcher.h"
#include "kubelet/observers.h"
#include "kubelet/pods/stray_pods.h"
#include "kubelet/streams/routes.h"

namespace mooring::kubelet {

RunningAgent::RunningAgent(Wiring wiring) : wiring_(wiring) {
  if (!wiring.group.fleet().files) cert_dir_.emplace(wiring.options.cert_dir, 0755);
}

absl::StatusOr<std::unique_ptr<RunningAgent>> RunningAgent::Open(Wiring wiring) {
  const Options& options = wiring.options;
  std::unique_ptr<RunningAgent> agent(new RunningAgent(wiring));
  // A second copy of Mooring should be told about the lock rather than the port. But if a port is
  // refused, no new directory may be left behind.
  if (agent->cert_dir_) MOORING_TRY(agent->cert_dir_->LockIfPresent());
  MOORING_ASSIGN(agent->ports_, Ports::Listen(options, wiring.client_ca, wiring.hook_runner.log(),
                                              wiring.group.ports_loop()));
  if (agent->cert_dir_) MOORING_TRY(agent->cert_dir_->Lock());
  return agent;
}

void RunningAgent::Begin(std::function<void()> node_deleted) {
  const auto& [group, gateway, options, config, client_ca, hooks, hook_runner] = wiring_;
  const base::Logger& log = hook_runner.log();
  log.Info("Starting",
           {{"version", base::kVersion}, {"node", options.node_name}, {"port", ports_->port()}});
  for (const std::string& note : options.notes) log.Info(note);
  for (const std::string& warning : options.warnings) log.Warning(warning);

  env_ = std::make_unique<base::Env>(
      loop_, cert_dir_ ? cert_dir_->files() : group.fleet().files, base::RandomKeys(), log,
      base::KeyStoreConfig{options.key_store, options.custom_key_store, options.cert_dir});
  member_ = std::make_unique<Member>(Member::Wiring{.env = *env_,
                                                    .transport = group.transport(),
                                                    .host = nodestatus::RealHost(),
                                                    .config = config,
                                                    .port = ports_->port(),
                                                    .node_deleted = std::move(node_deleted)});
  pods_ = std::make_unique<PodHost>(*env_, member_->client(), options);
  work_.push_back(ObserveNodeFacts(member_->informer(), pods_->node));
  ConnectHooks();
  if (const auto& observe = group.fleet().observe) work_.push_back(observe(*member_));
  nodestatus::Presence& presence = member_->presence();
  if (!options.container_runtime_endpoint.empty()) {
    work_.push_back(
        MonitorRuntime(*env_, loop_, member_->informer(),
                       {options.container_runtime_endpoint, options.image_service_endpoint},
                       [&presence](Facts facts) {
                         presence.SetFacts(nodestatus::Rank::kBuiltIn, "runtime", std::move(facts));
                       }));
  }
  if (!options.accept_pods)
    work_.push_back(WarnOfStrayPods(*env_, member_->client(), presence, options.node_name));
  if (options.enable_csi_plugins) {
    work_.push_back(WatchCsiPlugins(*env_, loop_, presence, options.root_dir));
  } else {
    member_->presence().CsiDriversKnown();
  }
  StreamHandlers stream_handlers = hooks.streams;
  if (options.enable_control_api) {
    work_.push_back(control::Serve(
        {.loop = loop_,
         .root_dir = options.root_dir,
         .lease_duration = options.node_lease_duration,
         .env = *env_,
         .presence = presence,
         .client_keeper = member_->client_keeper(),
         .serving_keeper = member_->serving_keeper(),
         .pods = *pods_,
         .status = [this] { return member_->Status(); },
         .subscribe = [this](auto changed) { return member_->Subscribe(std::move(changed)); },
         .pod_stats = pod_stats_,
         .gateway = gateway,
         .accept_pods = options.accept_pods},
        stream_handlers));
  }
  ServePorts(stream_handlers);
  gateway.Open(env_->waits);
}

void RunningAgent::ServePorts(const StreamHandlers& stream_handlers) {
  const Options& options = wiring_.options;
  const Hooks& hooks = wiring_.hooks;
  nodestatus::Presence& presence = member_->presence();
  const streams::Routes raw = {hooks.container_logs, hooks.exec, hooks.attach, hooks.port_forward};
  // A runtime behind the control API may come and go, so it declares this feature itself.
  if (streams::ServesWebSockets(raw, hooks.streams)) {
    presence.SetFacts(nodestatus::Rank::kBuiltIn, "streams",
                      {.declared_features = std::vector<std::string>{streams::kWebSocketFeature}});
  }
  if (!ports_->any()) return;
  const streams::Routes kubectl = streams::MakeRoutes(
      raw, stream_handlers, options.streaming_connection_idle_timeout, wiring_.hook_runner);
  const certmgr::Keeper* serving = member_->serving_keeper();
  ports_->Serve({.loop = loop_,
                 .options = options,
                 .env = *env_,
                 .client = member_->client(),
                 .presence = presence,
                 .client_certificate = member_->client_keeper().slot(),
                 .serving_certificate = serving != nullptr ? &serving->slot() : nullptr,
                 .pods = pods_->source,
                 .hooks = wiring_.hook_runner,
                 .pod_stats = pod_stats_},
                {.container_logs = kubectl.container_logs,
                 .exec = kubectl.exec,
                 .attach = kubectl.attach,
                 .port_forward = kubectl.port_forward,
                 .extra = hooks.routes});
}

void RunningAgent::ConnectHooks() {
  const Hooks& hooks = wiring_.hooks;
  base::HookRunner& runner = wiring_.hook_runner;
  work_.push_back(base::ReportThreadTrouble(*env_, loop_, runner));
  if (hooks.list_pods) pods_->source.ListThrough(hooks.list_pods, runner.AddQueue("list_pods"));
  pods_->ConnectHooks(hooks, runner);
  if (hooks.pod_stats) {
    work_.push_back(
        pod_stats_.Provide(ProviderFromHook(loop_, hooks.pod_stats, runner.AddQueue("pod_stats"))));
  }
  if (hooks.on_node) {
    work_.push_back(ObserveNode(member_->informer(), runner.AddQueue("on_node"), hooks.on_node));
  }
  if (!hooks.on_certificate) return;
  base::HookQueue& queue = runner.AddQueue("on_certificate");
  work_.push_back(ObserveCertificate(CertificateKind::kClient, member_->client_keeper().slot(),
                                     queue, hooks.on_certificate));
  if (const certmgr::Keeper* serving = member_->serving_keeper()) {
    work_.push_back(ObserveCertificate(CertificateKind::kServing, serving->slot(), queue,
                                       hooks.on_certificate));
  }
}

void RunningAgent::AddHealthCheck(HealthCheck check) {
  work_.push_back(
      RunHealthCheck(loop_, member_->presence(), wiring_.hook_runner, std::move(check)));
}

RunningAgent::~RunningAgent() {
  // The ports' thread may be waiting for the loop, so the ports are destroyed between two visits.
  loop_.Run([this] {
    wiring_.gateway.Close();
    work_.clear();
    if (pods_) pods_->Disconnect();
  });
  ports_.reset();
  loop_.Run([this] {
    pods_.reset();
    member_.reset();
    env_.reset();
  });
}

}  // namespace mooring::kubelet
