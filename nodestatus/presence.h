#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "kube/api/event_recorder.h"
#include "kube/client/client.h"
#include "kube/informer/node_informer.h"
#include "mooring/facts.h"
#include "nodestatus/config/config.h"
#include "nodestatus/csi_drivers.h"
#include "nodestatus/machine/host.h"
#include "nodestatus/sources.h"

namespace mooring::nodestatus {

// The node's presence in the cluster: its Node, Lease and CSINode. Used on the loop.
//
// Sources merges what is known about the node, and NodeView holds the latest copy of the Node. Five
// writers compare the two, each on its own, so that one that is stuck delays no other:
//   Registrar      creates the Node whenever there is none;
//   StatusLoop     patches its status;
//   Labeller       patches its labels and annotations;
//   LeaseKeeper    renews the Lease, which is the heartbeat;
//   CsiNodeKeeper  keeps the CSINode.
// Each shows a wait when its outcome is overdue, and backs off when its writes are undone.
class Presence {
 public:
  struct Wiring {
    base::Env& env;
    kube::Client& client;
    kube::NodeInformer& informer;
    kube::EventRecorder& events;
    const Config& config;        // Must outlive the Presence.
    std::shared_ptr<Host> host;  // Unused unless config.inspect_host.
    int port = 0;                // The secure port as bound.
    // Called once if the Node is deleted under config.stop_on_node_deleted.
    std::function<void()> node_deleted;
  };

  // Work begins on the next turn of the loop, so facts that are set now are in the first report.
  static std::unique_ptr<Presence> Start(Wiring wiring);
  virtual ~Presence() = default;

  // Replaces the facts of `source`. Whatever it no longer sets is removed from the Node. A change
  // is reported at once, and a burst of changes goes in one patch.
  virtual void SetFacts(Rank rank, const std::string& source, Facts facts) = 0;

  // Says that the machine has no credential, so that it probably has no Node either.
  virtual void ExpectNewNode() = 0;

  // Publishes a driver on the CSINode and the Node, or returns why it cannot be published.
  virtual absl::Status AddCsiDriver(const CsiDriver& driver) = 0;
  virtual void RemoveCsiDriver(const std::string& name) = 0;
  // Drivers that an earlier process published are kept until this is called. It removes those that
  // have not been added again.
  virtual void CsiDriversKnown() = 0;

  struct State {
    std::optional<absl::Time> last_report;     // Unset until this process has reported.
    std::optional<absl::Time> last_heartbeat;  // Unset until it has renewed the Lease.
    // The time since the last Lease renewal, or since the start, on the monotonic clock.
    absl::Duration heartbeat_age;
    bool ready = false;  // As last reported.
    std::vector<Condition> conditions;
  };
  virtual State state() const = 0;
  // Called after each report and heartbeat.
  virtual base::Handle Subscribe(std::function<void()> changed) = 0;
};

}  // namespace mooring::nodestatus
