#include <memory>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/raw_client.h"
#include "e2e/harness/story.h"
#include "e2e/harness/tunnel.h"
#include "gtest/gtest.h"
#include "mooring/port_gate.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

// A tunnel behind a gate, as a distribution would run beside its agent.
class GatedTunnel {
 public:
  explicit GatedTunnel(const Node& node)
      : gate_(Must(PortGate::Start({.kubeconfig = TheCluster().admin_kubeconfig(),
                                    .node_name = node.name(),
                                    .since = absl::Now(),
                                    .extra_ports = {node.healthz_port()}}))),
        tunnel_([this](const std::string& host, int port) {
          return gate_->AuthorizeDial(host, port).ok();
        }) {}

  const PortGate& gate() const { return *gate_; }
  int Dial(const std::string& host, int port) const {
    RawClient client("127.0.0.1", tunnel_.port());
    client.Send(absl::StrCat("CONNECT ", host, ":", port, " HTTP/1.1\r\n\r\n"));
    return std::stoi(client.ReadUntil("\r\n\r\n").substr(9));
  }

 private:
  std::unique_ptr<PortGate> gate_;
  Tunnel tunnel_;
};

STORY(PortGate, WaitsOutPortZeroThenAllowsOnlyLoopbackOnTheNodesPortAndFollowsIt) {
  Node node("tunnelled");
  Create(kNodes, R"({"metadata":{"name":"tunnelled"}})");
  const GatedTunnel tunnel(node);
  Await("the Node to be seen", [&] {
    return absl::StrContains(tunnel.gate().WaitForPort(absl::ZeroDuration()).status().message(),
                             "names no port");
  });
  EXPECT_EQ(tunnel.Dial("127.0.0.1", node.port()), 403);

  node.Join();
  const int first = node.port();
  EXPECT_EQ(Must(tunnel.gate().WaitForPort(absl::Seconds(90))), first);
  EXPECT_EQ(tunnel.Dial("127.0.0.1", first), 200);
  EXPECT_EQ(tunnel.Dial("127.0.0.1", node.healthz_port()), 200);
  EXPECT_EQ(tunnel.Dial(node.address(), first), 403);
  EXPECT_EQ(tunnel.Dial("127.0.0.1", TheCluster().port()), 403);

  node.Stop();
  node.flags["port"] = absl::StrCat(cluster::NewPort());
  node.Start();
  node.Await("the new port", [&] { return tunnel.Dial("127.0.0.1", node.port()) == 200; });
  EXPECT_EQ(tunnel.Dial("127.0.0.1", first), 403);
}

STORY(PortGate, AQuickRestartDoesNotLeaveItOnTheOldPort) {
  Node node("quick-restart");
  node.Join();
  for (int i = 0; i < 4; ++i) {
    node.Kill();
    node.flags["port"] = absl::StrCat(cluster::NewPort());
    const GatedTunnel tunnel(node);
    node.Start();
    node.Await("the new port", [&] { return tunnel.gate().port() == node.port(); });
  }
}

STORY(PortGate, WaitPortRefusesAStalePortAndSaysWhy) {
  Create(
      kNodes,
      R"({"metadata":{"name":"stale"},"status":{"daemonEndpoints":{"kubeletEndpoint":{"Port":10250}},
      "conditions":[{"type":"Ready","status":"True","lastHeartbeatTime":"2020-01-01T00:00:00Z"}]}})");
  const auto wait = [](const std::string& since, const std::string& timeout) {
    return Mooring({"wait-port", "--kubeconfig", TheCluster().admin_kubeconfig(), "--node=stale",
                    "--since", since, "--timeout", timeout});
  };
  EXPECT_EQ(wait("2019-12-31T00:00:00Z", "90s").out, "10250\n");
  Await("the reason", [&] {
    const Outcome outcome = wait("now", "1s");
    return outcome.code == 1 && outcome.out.empty() &&
           absl::StrContains(outcome.err, "not been reported since");
  });
}

}  // namespace
}  // namespace mooring::e2e
