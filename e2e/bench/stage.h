// What the benchmarks of one node share.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "e2e/harness/containerd.h"
#include "e2e/harness/node.h"

namespace mooring::bench {

// Who is measured: kMooring, and perhaps kKubelet.
using Programs = std::vector<std::string>;

// The runtime and the approver that Mooring and the kubelet both get.
class Stage {
 public:
  Stage();

  std::unique_ptr<e2e::Node> NewNode(const std::string& who, const std::string& server = "") const;
  // Returns the time of the start.
  absl::Time Start(e2e::Node& node, const std::string& who) const;

 private:
  e2e::Containerd runtime_;
  std::unique_ptr<cluster::Process> approver_;
};

// Returns when the server finished the first successful request of that kind, by its audit log.
absl::Time Answered(const cluster::AuditQuery& query,
                    const std::function<bool(const cluster::AuditEvent&)>& wanted = nullptr);
// Waits until the node's port completes a handshake that the cluster's CA verifies, and until the
// node has reported Ready. Returns the later of the two times.
absl::Time Joined(const e2e::Node& node);
// Returns the path of a program that was built together with the benchmark.
std::string Built(const std::string& path);

}  // namespace mooring::bench
