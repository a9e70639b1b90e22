// Mooring and the stock kubelet start on each other's files, and Mooring's commands work against a
// kubelet. e2e/parity compares the two programs' behaviour.
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "e2e/harness/containerd.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

void ExpectNoNewCsr(const Node& node) {
  EXPECT_TRUE(Consistently(
      [&] { return node.ClientCsrs().size() + node.ServingCsrs().size() == 2; }, absl::Seconds(3)));
}

void AwaitVersion(Node& node, bool mooring) {
  node.Await("the takeover", [&] {
    return absl::StrContains(node.Object()["status"]["nodeInfo"]["kubeletVersion"].str(),
                             "mooring") == mooring;
  });
  node.AwaitServing();
}

STORY(StockKubelet, StartsOnMooringsFiles) {
  const Containerd runtime;
  Node node("handed-over");
  node.Join();
  node.Stop();
  node.StartKubelet(runtime);
  AwaitVersion(node, false);
  ExpectNoNewCsr(node);
}

STORY(StockKubelet, LeavesFilesThatMooringStartsOnWithTheSameStatus) {
  Containerd runtime;
  Node node("taken-over");
  node.config["containerRuntimeEndpoint"] = runtime.endpoint();
  node.config["evictionHard"] = "{memory.available: 100Mi, nodefs.available: 10%}";
  node.config["kubeReserved"] = "{cpu: 100m, memory: 1Gi}";
  node.StartKubelet(runtime);
  node.AwaitServing();
  const Json kubelets = node.Object()["status"];
  node.Stop();
  node.flags["accept-pods"] = "true";
  node.Start();
  AwaitVersion(node, true);
  ExpectNoNewCsr(node);
  const Json ours = node.Object()["status"];
  for (const char* field : {"capacity", "allocatable", "addresses", "daemonEndpoints"})
    EXPECT_EQ(ours[field], kubelets[field]);
  for (const char* field :
       {"kernelVersion", "osImage", "bootID", "containerRuntimeVersion", "architecture"}) {
    EXPECT_EQ(ours["nodeInfo"][field], kubelets["nodeInfo"][field]);
  }
  EXPECT_EQ(node.Condition("Ready")["lastTransitionTime"],
            kubelets["conditions"].Find("type", "Ready")["lastTransitionTime"]);
}

STORY(StockKubelet, AnswersWaitPortAndPods) {
  const Containerd runtime;
  Node node("asked");
  const std::string admin = "--kubeconfig=" + TheCluster().admin_kubeconfig();
  const auto gate = Must(
      Process::Start({.argv = {MooringPath(), "wait-port", admin, "--node=asked", "--since=now"}}));
  node.StartKubelet(runtime);
  EXPECT_EQ(gate->Wait(absl::Seconds(90)), 0);
  EXPECT_EQ(gate->out(), absl::StrCat(node.port(), "\n"));
  node.AwaitServing();
  Create("/api/v1/namespaces/default/pods",
         R"({"metadata":{"name":"tenant"},"spec":{"nodeName":"asked",
      "automountServiceAccountToken":false,"nodeSelector":{"absent":"label"},"containers":[{"name":"c","image":"none"}]}})");
  node.Await("the pod in the list", [&] {
    return absl::StrContains(
        Mooring({"pods", admin, "--address", node.address(), absl::StrCat("--port=", node.port())})
            .out,
        "tenant");
  });
}

STORY(StockKubelet, KubeadmsConfigurationWorksUnchanged) {
  Node node("kubeadm");
  const Outcome printed =
      Must(cluster::Run({.argv = {"kubeadm", "config", "print", "init-defaults",
                                  "--component-configs=KubeletConfiguration"}}));
  ASSERT_EQ(printed.code, 0) << printed.err;
  node.flags["config"] = WriteFile(node.directory() + "/kubeadm.yaml",
                                   printed.out.substr(printed.out.rfind("\n---\n") + 5));
  node.flags["client-ca-file"] = TheCluster().ca_file();
  node.flags["rotate-server-certificates"] = "true";
  node.Join();
  EXPECT_TRUE(node.Logged("accepted but unused"));
  EXPECT_TRUE(node.Logged("staticPodPath is set"));
  EXPECT_FALSE(node.Logged("unknown key"));
}

}  // namespace
}  // namespace mooring::e2e
