// A gateway that stands for many devices, each of which is a Node with its own identity.
// Usage: many_nodes BOOTSTRAP-KUBECONFIG STATE-DIRECTORY ADDRESS [--ports=CA-FILE] DEVICE...
// With --ports, each has a secure port on ADDRESS for clients of that CA. If the API server
// verifies nodes, also set server_tls_bootstrap below, and give each device its own address. For
// many devices, raise the limit on open files.
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "mooring/agent.h"

using mooring::kubelet::Agent;
using mooring::kubelet::AgentGroup;

int main(int argc, char** argv) {
  const auto fail = [](const absl::Status& status) {
    std::fprintf(stderr, "%s\n", status.ToString().c_str());
    return 1;
  };
  if (argc < 5) return fail(absl::InvalidArgumentError("see the usage in examples/many_nodes.cc"));
  const std::string directory = argv[2];
  const std::string address = argv[3];
  absl::string_view client_ca = argv[4];
  const bool ports = absl::ConsumePrefix(&client_ca, "--ports=");

  const auto group = AgentGroup::Create();
  if (!group.ok()) return fail(group.status());

  std::vector<std::unique_ptr<Agent>> agents;
  for (const std::string& name : std::vector<std::string>(argv + (ports ? 5 : 4), argv + argc)) {
    auto created = Agent::Create({.node_name = name,
                                  .bootstrap_kubeconfig = argv[1],
                                  .root_dir = (directory + "/").append(name),
                                  .inspect_host = false,  // The gateway is not the device.
                                  .enable_server = ports,
                                  .address = address,
                                  .port = 0,
                                  .healthz_port = 0,
                                  .client_ca_file = ports ? std::string(client_ca) : "",
                                  .enable_csi_plugins = false,
                                  .enable_control_api = false,
                                  .group = *group});
    if (!created.ok()) return fail(created.status());
    Agent& agent = *agents.emplace_back(*std::move(created));

    absl::Status status = agent.SetFacts(
        "device", {.capacity = {{"cpu", "1"}, {"memory", "64Mi"}, {"ephemeral-storage", "1Gi"}},
                   .addresses = {{{"InternalIP", address}}}});
    if (status.ok()) status = agent.Start();
    if (!status.ok()) return fail(status);
    absl::SleepFor(absl::Milliseconds(50));  // This spares the control plane a burst.
  }

  for (const auto& agent : agents) {
    if (const absl::Status ready = agent->WaitForReady(); !ready.ok()) return fail(ready);
  }
  std::fprintf(stderr, "All %zu devices are Ready\n", agents.size());
  pause();
}
