#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "kube/api/event_recorder.h"
#include "kube/client/client.h"
#include "kube/informer/node_informer.h"
#include "kube/testing/model_server.h"
#include "kube/testing/sim_network.h"
#include "nodestatus/machine/testing/fake_host.h"
#include "nodestatus/presence.h"

namespace mooring::sim {

// One machine that keeps Node "n" on a model API server, with the real client and informer.
class PresenceMachine {
 public:
  PresenceMachine(SimLoop& loop, ModelServer& server);

  // Starts the agent, or restarts it.
  void Start();
  void Stop() { process_.reset(); }
  nodestatus::Presence& presence() { return *process_->presence; }
  // Each wait as "Reason: message", one to a line.
  std::string Waits() const;
  // The write requests so far whose target contains `part`, whatever their outcome.
  int Writes(absl::string_view part = "") const;

  SimNetwork network;
  const std::shared_ptr<SimDisk> disk;
  const std::shared_ptr<FakeHost> host = std::make_shared<FakeHost>();
  nodestatus::Config config{.node_name = "n", .root_dir = "/var/lib/kubelet"};
  int port = 10250;

 private:
  struct Process {
    explicit Process(PresenceMachine& machine);

    base::Env env;
    std::unique_ptr<kube::Client> client;
    kube::NodeInformer informer;
    std::unique_ptr<kube::EventRecorder> events;
    std::unique_ptr<nodestatus::Presence> presence;
  };

  SimLoop& loop_;
  std::vector<std::string> write_targets_;
  base::Handle counter_;
  std::unique_ptr<Process> process_;
};

}  // namespace mooring::sim
