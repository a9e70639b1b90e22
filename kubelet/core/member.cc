#include "kubelet/core/member.h"

#include "kubelet/core/recovery_watch.h"
#include "kubelet/core/serving_condition.h"
#include "kubelet/core/wait_events.h"

namespace mooring::kubelet {

Member::Member(Wiring wiring)
    : env_(wiring.env),
      config_(wiring.config),
      port_(wiring.port),
      client_(kube::Client::Create(env_, wiring.transport, "api-server")),
      informer_(env_, *client_, config_.status.node_name),
      events_(kube::EventRecorder::Create(env_, *client_, "kubelet", config_.status.node_name)),
      client_keeper_(certmgr::StartClientKeeper(env_, wiring.transport, *client_, config_.client)),
      presence_(nodestatus::Presence::Start({.env = env_,
                                             .client = *client_,
                                             .informer = informer_,
                                             .events = *events_,
                                             .config = config_.status,
                                             .host = std::move(wiring.host),
                                             .port = port_,
                                             .node_deleted = std::move(wiring.node_deleted)})),
      recovery_(std::make_unique<RecoveryWatch>(env_, informer_, *presence_,
                                                config_.status.node_lease_duration)),
      wait_events_(std::make_unique<WaitEvents>(env_, *events_, config_.status.node_name)) {
  const auto emit = [this] { changed_.Emit(); };
  if (config_.serving) {
    serving_keeper_ = certmgr::StartServingKeeper(env_, *client_, informer_, *config_.serving);
    serving_condition_ = std::make_unique<ServingCondition>(
        env_, *serving_keeper_, *presence_, *client_, config_.ready_requires_serving_cert);
    subscriptions_.push_back(serving_keeper_->slot().Subscribe(emit));
  }
  subscriptions_.push_back(client_keeper_->slot().Subscribe([this] {
    if (!client_->has_credential()) presence_->ExpectNewNode();
    changed_.Emit();
  }));
  subscriptions_.push_back(presence_->Subscribe(emit));
  subscriptions_.push_back(env_.cluster_clock.Subscribe(emit));
  subscriptions_.push_back(env_.waits.Subscribe(emit));
}

Member::~Member() = default;

AgentStatus Member::Status() const {
  nodestatus::Presence::State state = presence_->state();
  return {.node_name = config_.status.node_name,
          .api_endpoint = client_->endpoint(),
          .port = port_,
          .ready = state.ready,
          .conditions = std::move(state.conditions),
          .last_heartbeat = state.last_heartbeat,
          .last_report = state.last_report,
          .client_certificate = client_keeper_->slot().info(),
          .serving_certificate = serving_keeper_ ? serving_keeper_->slot().info() : std::nullopt,
          .waits = env_.waits.List(),
          .clock_skew = env_.cluster_clock.skew()};
}

}  // namespace mooring::kubelet
