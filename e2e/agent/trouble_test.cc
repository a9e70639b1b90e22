// An Agent, and the commands, with hooks that hang, no threads, and files that never answer.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/event/handle.h"
#include "base/thread/testing/latch.h"
#include "base/thread/testing/no_threads.h"
#include "base/util/descriptor.h"
#include "e2e/agent/embedded_agent.h"
#include "e2e/harness/csi_plugin.h"
#include "e2e/harness/story.h"
#include "kubelet/grpc/testing/fake_grpc_server.h"
#include "mooring/agent.h"
#include "proto/cri.pb.h"
#include "proto/csi.pb.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

using kubelet::FakeGrpcServer;

// Makes a named pipe whose writer never writes, so that reading it blocks as on a hung disk.
base::Descriptor HungFile(const std::string& path) {
  unlink(path.c_str());
  mkfifo(path.c_str(), 0600);
  return base::Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC));
}

bool HasOpen(const Process& process, const std::string& path) {
  const std::string descriptors = absl::StrCat("/proc/", process.pid(), "/fd/");
  return std::ranges::any_of(ListDirectory(descriptors), [&](const std::string& name) {
    std::error_code error;
    return std::filesystem::read_symlink(descriptors + name, error) == path;
  });
}

// This takes the threads away from the whole process, so it is not a story.
TEST(Trouble, AHookWhoseThreadCannotStartIsAWaitAndRunsLater) {
  HookCalls calls;
  Node node("threadless");
  const auto agent =
      ReadyAgent(node, {.on_pod = [&](const Pod& pod, bool) { calls.Add(pod.name); }});
  {
    const base::NoThreads no_threads;
    CreatePod(node, "first-event");
    Await("the wait", [&] { return ShowsWait(*agent, "ThreadNotStarted", "on_pod"); });
    const Json before = node.Lease()["spec"]["renewTime"];
    Await("a heartbeat", [&] { return node.Lease()["spec"]["renewTime"] != before; });
  }
  calls.Await("first-event");
  Await("the wait to end", [&] { return !ShowsWait(*agent, "ThreadNotStarted"); });
}

STORY(Trouble, AHungOnPodIsAWaitAndItsQueueStaysSmall) {
  constexpr int kShortLivedPods = 80;
  HookCalls calls;
  base::Latch release;
  Node node("hung-on-pod");
  const auto agent = ReadyAgent(node, {.on_pod = [&](const Pod& pod, bool deleted) {
                                  calls.Add((deleted ? "gone " : "here ") + pod.name);
                                  release.Wait(absl::Minutes(10));
                                }});
  const base::Handle unblock([&] { release.Open(); });
  const std::string known = CreatePod(node, "known");
  calls.Await("here known");
  for (int i = 0; i < kShortLivedPods; ++i) {
    Delete(CreatePod(node, absl::StrCat("brief-", i)) + "?gracePeriodSeconds=0");
  }
  Delete(known + "?gracePeriodSeconds=0");
  CreatePod(node, "lasting");
  Await("the agent to see it all",
        [&] { return absl::StrContains(node.Secure("/pods").body, "lasting"); });
  EXPECT_TRUE(Eventually([&] { return ShowsWait(*agent, "HookNotReturning", "on_pod"); },
                         absl::Seconds(60)));

  release.Open();
  calls.Await("here lasting");
  EXPECT_EQ(calls.Count("gone known"), 1);
  EXPECT_LE(calls.Count("brief-"), kShortLivedPods / 2);
  Await("the wait to end", [&] { return !ShowsWait(*agent, "HookNotReturning"); });
}

STORY(Trouble, RefusalsOfAnEmbeddersCallsDoNotCountAgainstTheNodesCredential) {
  Node node("refused-calls");
  node.config["nodeLeaseDurationSeconds"] = "120";  // No heartbeat interrupts the run of 401s.
  Must(TheCluster().Bind("system:kubelet-api-admin", "User", node.user()));
  const auto refuse = [](HttpExchange& exchange) { exchange.Respond(401, "text/plain", "no"); };
  const auto agent = ReadyAgent(node, {.routes = {{"/refuse", refuse}}});
  const auto refused = [&] {
    return absl::IsUnauthenticated(agent->Call({.target = node.path() + "/proxy/refuse"}).status());
  };
  Await("a 401 through the API server", refused);
  int refusals = 0;
  EXPECT_TRUE(Consistently(
      [&] {
        if (refused()) ++refusals;
        return !ShowsWait(*agent, "ClientCredentialRejected");
      },
      absl::Seconds(12)));
  EXPECT_GE(refusals, 3);
  EXPECT_EQ(node.ClientCsrs().size(), 1U);
}

STORY(Trouble, ARuntimeThatNeverListsItsImagesIsAWaitOfAReadyNode) {
  Node node("no-images");
  const std::string socket = node.directory() + "/cri.sock";
  const FakeGrpcServer runtime(socket, [](const std::string& method, const auto&) {
    cri::StatusResponse reply;
    for (const char* type : {"RuntimeReady", "NetworkReady"}) {
      cri::RuntimeCondition& condition = *reply.mutable_status()->add_conditions();
      condition.set_type(type);
      condition.set_status(true);
    }
    if (method == "ListImages") return FakeGrpcServer::Answer();
    return FakeGrpcServer::Answer(method == "Status" ? reply.SerializeAsString() : "");
  });
  node.config["containerRuntimeEndpoint"] = "unix://" + socket;
  const auto agent = ReadyAgent(node);
  EXPECT_TRUE(Eventually([&] { return ShowsWait(*agent, "OperationOverdue", "images"); },
                         absl::Seconds(60)));
  EXPECT_TRUE(node.Ready());
}

STORY(Trouble, ACsiDriverThatHangsInNodeGetInfoIsAWaitAndHoldsUpNoOther) {
  Node node("slow-driver");
  const CsiPlugin good(node.root_dir(), "good.example.com");
  const std::string socket = node.root_dir() + "/plugins_registry/slow.sock";
  std::optional<FakeGrpcServer> slow(
      std::in_place, socket, [](const std::string& method, const auto&) {
        csi::PluginInfo info;
        info.set_type("CSIPlugin");
        info.set_name("slow.example.com");
        info.add_supported_versions("1.0.0");
        return method == "GetInfo" ? FakeGrpcServer::Answer(info.SerializeAsString())
                                   : std::nullopt;
      });
  const auto agent = ReadyAgent(node);
  Await("the other driver", [&] { return good.verdict() == "registered"; });
  EXPECT_TRUE(Eventually([&] { return ShowsWait(*agent, "CsiPluginNotRegistered", socket); },
                         absl::Seconds(60)));
  slow.reset();
  Await("the wait to end", [&] { return !ShowsWait(*agent, "CsiPluginNotRegistered"); });
}

STORY(Trouble, ASignalEndsEveryCommandThatIsBlockedOnAFile) {
  const std::string path = Must(cluster::NewDirectory("hung")) + "/file";
  const base::Descriptor writer = HungFile(path);
  const std::vector<std::vector<std::string>> commands = {
      {"run", "--config", path},
      {"run", "--kubeconfig", path, "--root-dir", path + ".root"},
      {"approve", "--kubeconfig", path, "--trust-node-status"},
      {"fleet", "--nodes=1", "--bootstrap-kubeconfig", path},
      {"fleet", "--cleanup", "--kubeconfig", path},
      {"wait-port", "--node=n", "--since=now", "--kubeconfig", path}};
  for (std::vector<std::string> argv : commands) {
    argv.insert(argv.begin(), MooringPath());
    const auto process = Must(Process::Start({.argv = argv}));
    Await(argv[1] + " to block", [&] { return !process->Running() || HasOpen(*process, path); });
    ASSERT_TRUE(process->Running()) << argv[1] << ": " << process->err();
    process->Signal(SIGTERM);
    EXPECT_TRUE(process->Wait(absl::Seconds(8))) << argv[1] << " " << argv[2];
  }
}

STORY(Trouble, AStartUpStepThatHangsIsNamed) {
  Node node("hung-config");
  const std::string path = node.directory() + "/hung.yaml";
  const base::Descriptor writer = HungFile(path);
  const std::string root = "--root-dir=" + node.flags.at("root-dir");
  const auto status = [&] { return Must(cluster::Run({.argv = {MooringPath(), "status", root}})); };
  node.Launch({.argv = {MooringPath(), "run", root, "--config", path}});
  node.AwaitLog("OperationOverdue");
  EXPECT_TRUE(node.Logged(path));
  EXPECT_TRUE(Contains(status().out, "OperationOverdue"));
  EXPECT_TRUE(Contains(status().out, path));
  EXPECT_EQ(node.Stop(), 0);
  EXPECT_TRUE(Contains(status().out, "AgentNotRunning"));
}

STORY(Trouble, AFileThatHangsAtTheStartIsAWaitOfARunningAgent) {
  Node node("hung-bootstrap");
  const base::Descriptor writer = HungFile(node.bootstrap_kubeconfig());
  node.Start();
  node.AwaitWait("OperationOverdue");
  EXPECT_TRUE(Contains(node.Healthz().body, node.bootstrap_kubeconfig()));
  EXPECT_EQ(node.Stop(), 0);
}

STORY(Trouble, ClientCommandsHonourKubeconfigInTheEnvironment) {
  Node node("by-environment");
  const auto agent = ReadyAgent(node);
  const auto run = [&](std::vector<std::string> argv) {
    argv.insert(argv.begin(), MooringPath());
    return Must(cluster::Run({.argv = argv,
                              .env = {{"KUBECONFIG", node.directory() + "/missing:" +
                                                         TheCluster().admin_kubeconfig()}}}));
  };
  const Outcome port = run({"wait-port", "--node", node.name(), "--since=2020-01-01T00:00:00Z"});
  EXPECT_EQ(port.out, absl::StrCat(node.port(), "\n")) << port.err;
  const Outcome pods =
      run({"pods", "--address", node.address(), absl::StrCat("--port=", node.port())});
  EXPECT_EQ(pods.code, 0) << pods.err;
  const Outcome cleanup = run({"fleet", "--cleanup", "--name-prefix=none"});
  EXPECT_TRUE(Contains(cleanup.err, "Deleted 0 Nodes"));
}

}  // namespace
}  // namespace mooring::e2e
