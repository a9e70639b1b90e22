#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "e2e/sim/controllers.h"
#include "kube/testing/model_server.h"
#include "kube/testing/sim_network.h"
#include "kubelet/core/member.h"
#include "nodestatus/machine/testing/fake_host.h"

namespace mooring::sim {

// One machine that runs the production Member, and its cluster, in virtual time.
class World {
 public:
  // With `trace`, the node's log goes to stderr.
  explicit World(uint64_t seed, bool trace = false);
  ~World();

  // Starts a process, unless one is running.
  void Start();
  void Crash();
  kubelet::Member* member() { return member_.get(); }

  // On the machine, or with options.external_cloud_provider in the cloud.
  void SetAddress(const std::string& ip);
  std::optional<api::Node> node() const { return server.Find<api::Node>(kube::kNodes, kNodeName); }
  // Whether the node lists a wait with this reason.
  bool Waiting(absl::string_view reason) const;
  // What a user of the node would find wrong with it now, or "".
  std::string Ailment() const;
  // Runs until there is no ailment and no wait. Returns what is left if `limit` passes first.
  std::string Heal(absl::Duration limit);
  // Whether PREFIX-current.pem holds a pair.
  bool Loads(absl::string_view prefix);
  std::string CurrentFile(absl::string_view prefix) const;
  void Trace(const std::string& text) const;

  SimLoop loop;
  const std::shared_ptr<SimDisk> disk = std::make_shared<SimDisk>(loop);
  const std::shared_ptr<FakeHost> host = std::make_shared<FakeHost>();
  ModelServer server{loop};
  SimNetwork network{loop, server};
  Controllers controllers{loop, server};
  // Read at each start.
  kubelet::Options options;
  int port = 10250;

 private:
  const bool trace_;
  const std::shared_ptr<base::KeyGenerator> keys_;
  std::string address_;
  std::unique_ptr<base::Env> env_;
  std::unique_ptr<kubelet::Member> member_;
};

}  // namespace mooring::sim
