// The CRI client against a real containerd.

#include <unistd.h>

#include <csignal>
#include <string>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "e2e/harness/containerd.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

void AwaitNotReady(Node& node, const std::string& cause) {
  node.Await("NotReady for " + cause, [&] {
    const Json ready = node.Condition("Ready");
    return ready["status"].str() == "False" && absl::StrContains(ready["message"].str(), cause);
  });
}

STORY(Runtime, StoppingItMakesTheNodeNotReadyAndStartingItReady) {
  Containerd runtime;
  Node node("stopped");
  node.config["containerRuntimeEndpoint"] = runtime.endpoint();
  node.Join();
  EXPECT_TRUE(Contains(node.Object()["status"]["nodeInfo"]["containerRuntimeVersion"].str(),
                       "containerd://1."));
  runtime.Stop();
  node.AwaitWait("RuntimeUnreachable");
  AwaitNotReady(node, "container runtime is down");
  runtime.Start();
  node.AwaitReady();
}

STORY(Runtime, AHungOneNeverStallsTheLease) {
  Containerd runtime;
  Node node("hung");
  node.config["containerRuntimeEndpoint"] = runtime.endpoint();
  node.config["nodeLeaseDurationSeconds"] = "4";
  node.Join();
  runtime.process().Signal(SIGSTOP);
  const absl::Time since = absl::Now();
  AwaitNotReady(node, "container runtime is down");
  EXPECT_GE(
      Audit({.user = node.user(), .verb = "patch", .resource = "leases", .since = since}).size(),
      10U);
  runtime.process().Signal(SIGCONT);
  node.AwaitReady();
}

STORY(Runtime, ItsNetworkHoldsReadyAndItIsGivenThePodCidr) {
  Containerd runtime;
  runtime.Stop();
  const std::string cni = ReadFile(runtime.cni_file());
  unlink(runtime.cni_file().c_str());
  runtime.Start();
  Node node("unwired");
  node.config["containerRuntimeEndpoint"] = runtime.endpoint();
  node.Start();
  AwaitNotReady(node, "NetworkReady=false");

  Patch(node.path(), R"({"spec":{"podCIDR":"10.244.1.0/24","podCIDRs":["10.244.1.0/24"]}})");
  // It says so only for a request that holds a CIDR.
  node.Await("containerd to get it", [&] {
    return absl::StrContains(runtime.process().err(), "No cni config template is specified");
  });
  WriteFile(runtime.cni_file(), cni);
  node.AwaitReady();
}

STORY(Runtime, ARestartBesideItWritesStatusWithoutLeavingReady) {
  const Containerd runtime;
  Node node("steady");
  node.config["containerRuntimeEndpoint"] = runtime.endpoint();
  node.Join();
  node.Stop();
  const absl::Time start = node.Rejoin();
  for (const AuditEvent& write : node.StatusWrites(start)) {
    EXPECT_EQ(
        write.raw["requestObject"]["status"]["conditions"].Find("type", "Ready")["status"].str(),
        "True");
  }
}

}  // namespace
}  // namespace mooring::e2e
