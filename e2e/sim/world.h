#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "base/keys/testing/memory_key_store.h"
#include "e2e/sim/controllers.h"
#include "kube/testing/model_server.h"
#include "kube/testing/sim_network.h"
#include "kubelet/core/member.h"
#include "nodestatus/machine/testing/fake_host.h"

namespace mooring::sim {

// One machine that runs the production Member, and its cluster, in virtual time.
class World {
 public:
  // The longest that off-loop work usually takes.
  static constexpr absl::Duration kOffloadTime = absl::Milliseconds(20);
  // The file with the cluster's CA, which both kubeconfigs name.
  static constexpr char kCaFile[] = "/etc/kubernetes/ca.crt";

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
  // Replaces the cluster's CA at once: in the signer, in the API server and in the node's CA file.
  void ReplaceCa();

  // The waits that the node shows, and whether one of them has this reason.
  std::vector<Wait> Waits() const;
  bool Waiting(absl::string_view reason) const;
  // All that the running node is failing at now, judged without asking the node.
  std::vector<std::string> Failures() const;
  // The first of those that a user of the cluster would notice, or "".
  std::string FirstFailure() const;
  // Runs until there is no such failure and no wait. Returns what is left if `limit` passes first.
  std::string Heal(absl::Duration limit);
  // Whether PREFIX-current.pem holds a pair.
  bool Loads(absl::string_view prefix) const;
  std::string CurrentFile(absl::string_view prefix) const;
  void Trace(const std::string& text) const;

  SimLoop loop;
  const std::shared_ptr<SimDisk> disk = std::make_shared<SimDisk>(loop);
  const std::shared_ptr<FakeHost> host = std::make_shared<FakeHost>();
  // It is used once options.key_store is empty rather than "file".
  const std::shared_ptr<MemoryKeyStore> token = std::make_shared<MemoryKeyStore>();
  ModelServer server{loop};
  SimNetwork network{loop, server};
  Controllers controllers{loop, server};
  // Read at each start.
  kubelet::Options options;
  int port = 10250;

 private:
  // Why the API server's TLS handshake with the secure port would fail, or "".
  std::string HandshakeFailure() const;
  std::vector<std::string> VisibleFailures() const;

  const bool trace_;
  const std::shared_ptr<base::KeyGenerator> keys_;
  std::string address_;
  std::unique_ptr<base::Env> env_;
  kubelet::NodeConfig config_;
  std::unique_ptr<kubelet::Member> member_;
  // What the secure port presents. Like the real one, it changes only when the slot announces so.
  std::shared_ptr<const base::KeyPair> port_certificate_;
  base::Handle port_subscription_;
  // The last content of each stored pair that loaded, which saves parsing it again.
  mutable std::map<std::string, std::string> loaded_;
};

}  // namespace mooring::sim
