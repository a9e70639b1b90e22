#include "nodestatus/presence.h"

#include <algorithm>
#include <utility>

#include "nodestatus/csi_node.h"
#include "nodestatus/duplicate_detector.h"
#include "nodestatus/labeller.h"
#include "nodestatus/lease.h"
#include "nodestatus/machine/machine_monitor.h"
#include "nodestatus/node_view.h"
#include "nodestatus/registrar.h"
#include "nodestatus/status_loop.h"
#include "nodestatus/writer_context.h"

namespace mooring::nodestatus {
namespace {

class PresenceImpl final : public Presence {
 public:
  explicit PresenceImpl(Wiring wiring)
      : register_node_(wiring.config.register_node),
        sources_(wiring.env.loop),
        view_(wiring.env, wiring.client, wiring.informer),
        duplicates_(wiring.env, view_.name(), wiring.config.node_lease_duration),
        context_{wiring.env, wiring.client, view_, duplicates_},
        // The CSINode is checked with each periodic report, but a status that keeps changing has
        // none of those.
        csi_node_(context_, sources_, drivers_, wiring.config.node_status_report_frequency * 1.5),
        lease_(context_, wiring.config.node_lease_duration, [this] { changed_.Emit(); }),
        status_({.context = context_,
                 .events = wiring.events,
                 .sources = sources_,
                 .config = wiring.config,
                 .port = wiring.port,
                 .reported =
                     [this](bool periodic) {
                       if (periodic) csi_node_.Check();
                       changed_.Emit();
                     }}),
        labeller_(context_, sources_, drivers_, wiring.config),
        registrar_({.context = context_,
                    .events = wiring.events,
                    .sources = sources_,
                    .status = status_,
                    .labeller = labeller_,
                    .config = wiring.config,
                    .node_deleted = std::move(wiring.node_deleted)}),
        node_changed_(view_.Subscribe([this] { sources_.BeginGrace(); })) {
    wiring.events.Normal(kube::NodeSubject(view_.name()), "Starting", "The node agent is starting");
    if (!wiring.config.inspect_host) return;
    machine_ = MonitorMachine(wiring.env, wiring.host, wiring.config,
                              [this](const std::string& source, Facts facts) {
                                sources_.Set(Rank::kBuiltIn, source, std::move(facts));
                              });
  }

  void SetFacts(Rank rank, const std::string& source, Facts facts) override {
    sources_.Set(rank, source, std::move(facts));
  }
  void ExpectNewNode() override {
    if (register_node_) csi_node_.CreateFirst();
  }
  absl::Status AddCsiDriver(const CsiDriver& driver) override {
    return drivers_.Add(driver, view_.node());
  }
  void RemoveCsiDriver(const std::string& name) override { drivers_.Remove(name); }
  void CsiDriversKnown() override { drivers_.AllKnown(); }

  State state() const override {
    State state{.last_heartbeat = lease_.last_renewal(), .heartbeat_age = lease_.age()};
    if (const auto& report = status_.last_report()) {
      state.last_report = report->time;
      state.conditions = report->conditions;
    }
    state.ready = view_.node() != nullptr &&
                  std::ranges::any_of(state.conditions, [](const Condition& condition) {
                    return condition.type == "Ready" && condition.status == "True";
                  });
    return state;
  }

  base::Handle Subscribe(std::function<void()> changed) override {
    return changed_.Subscribe(std::move(changed));
  }

 private:
  const bool register_node_;
  base::Signal<> changed_;
  Sources sources_;
  CsiDrivers drivers_;
  NodeView view_;
  DuplicateDetector duplicates_;
  const WriterContext context_;
  CsiNodeKeeper csi_node_;
  LeaseKeeper lease_;
  StatusLoop status_;
  Labeller labeller_;
  Registrar registrar_;
  base::Handle node_changed_;
  base::Handle machine_;
};

}  // namespace

std::unique_ptr<Presence> Presence::Start(Wiring wiring) {
  return std::make_unique<PresenceImpl>(std::move(wiring));
}

}  // namespace mooring::nodestatus
