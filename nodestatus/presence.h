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
class Presence {
 public:
  struct Wiring {
    base::Env& env;
    kube::Client& client;
    kube::NodeInformer& informer;
    kube::EventRecorder& events;
    const Config& config;        // Outlives it. node_name and root_dir are filled in.
    std::shared_ptr<Host> host;  // Unused unless config.inspect_host.
    int port = 0;                // The secure port as bound.
    // Called once if the Node is deleted under config.stop_on_node_deleted.
    std::function<void()> node_deleted;
  };

  // Begins on the next turn, so facts set at once are in the first report.
  static std::unique_ptr<Presence> Start(Wiring wiring);
  virtual ~Presence() = default;

  // Replaces all that `source` has said. What it no longer says is taken off the Node. A change is
  // reported at once, and a burst in one patch.
  virtual void SetFacts(Rank rank, const std::string& source, Facts facts) = 0;

  // Publishes a driver on the CSINode and the Node, or says why its topology cannot be.
  virtual absl::Status AddCsiDriver(const CsiDriver& driver) = 0;
  virtual void RemoveCsiDriver(const std::string& name) = 0;
  // Drivers from before the start stay published until this is called. After it, only those added.
  virtual void CsiDriversKnown() = 0;

  struct State {
    std::optional<absl::Time> last_report;  // Unset: never, in this process.
    std::optional<absl::Time> last_heartbeat;
    // Since the last Lease renewal, or since the start, on the monotonic clock.
    absl::Duration heartbeat_age;
    bool ready = false;  // As last reported.
    std::vector<Condition> conditions;
  };
  virtual State state() const = 0;
  // Called after each report and heartbeat.
  virtual base::Handle Subscribe(std::function<void()> changed) = 0;
};

}  // namespace mooring::nodestatus
