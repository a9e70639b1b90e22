// The C++ API, with Agents in this process.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/event/handle.h"
#include "e2e/agent/embedded_agent.h"
#include "e2e/harness/node.h"
#include "e2e/harness/raw_client.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "mooring/agent.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

using kubelet::Agent;
using kubelet::Hooks;

void AwaitNotReady(const Node& node, const std::string& why) {
  Await("NotReady because of " + why, [&] {
    const Json ready = node.Condition("Ready");
    return ready["status"].str() == "False" && absl::StrContains(ready["message"].str(), why);
  });
}

void AwaitRenewal(const Node& node) {
  const Json before = node.Lease()["spec"]["renewTime"];
  Await("a heartbeat", [&] { return node.Lease()["spec"]["renewTime"] != before; });
}

STORY(Embedding, FactsReachTheNodeAndLeaveItWhenWithdrawn) {
  Node node("facts");
  const auto agent = NewAgent(node);
  Must(agent->SetFacts("early", {.capacity = {{"memory", "3Gi"}}}));
  Must(agent->Start());
  Must(agent->WaitForFirstReport(kTimeout));
  EXPECT_EQ(node.Object()["status"]["capacity"]["memory"].str(), "3Gi");

  Must(agent->SetFacts("gpus", {.capacity = {{"example.com/gpu", "2"}},
                                .labels = {{"example.com/model", "a1"}},
                                .addresses = {{{"InternalIP", node.address()},
                                               {"ExternalDNS", "facts.example.com"}}},
                                .conditions = {{"GpuHot", "False", "Cool", "under \"70\" C"}},
                                .volumes_in_use = {{"kubernetes.io/csi/d^v1"}}}));
  Await("the facts", [&] {
    const Json object = node.Object();
    return object["status"]["allocatable"]["example.com/gpu"].str() == "2" &&
           object["metadata"]["labels"]["example.com/model"].str() == "a1";
  });
  const Json status = node.Object()["status"];
  EXPECT_EQ(node.Condition("GpuHot")["message"].str(), "under \"70\" C");
  EXPECT_EQ(status["volumesInUse"].Dump(), R"(["kubernetes.io/csi/d^v1"])");
  EXPECT_TRUE(status["addresses"].Find("address", "facts.example.com"));
  Await("the address in the certificate", [&] {
    const auto certificate = agent->Status().serving_certificate;
    return certificate && std::ranges::count(certificate->dns_names, "facts.example.com") == 1;
  });

  Must(agent->SetFacts("gpus", {}));
  Await("the withdrawal", [&] {
    const Json object = node.Object();
    return !object["status"]["capacity"]["example.com/gpu"] && !node.Condition("GpuHot") &&
           !object["metadata"]["labels"]["example.com/model"];
  });
}

STORY(Embedding, FactsThatANodeCouldNotReportAreRefusedByName) {
  Node node("bad-facts");
  const auto agent = NewAgent(node);
  const std::pair<Facts, std::string> cases[] = {
      {{.capacity = {{"memory", "plenty"}}}, "plenty"},
      {{.labels = {{"node-role.kubernetes.io/control-plane", ""}}},
       "node-role.kubernetes.io/control-plane"},
      {{.conditions = {{"Ready", "True", "Because", ""}}}, "Ready"},
  };
  for (const auto& [facts, named] : cases) {
    const absl::Status status = agent->SetFacts("source", facts);
    EXPECT_TRUE(absl::IsInvalidArgument(status) && absl::StrContains(status.message(), named))
        << status;
  }
  EXPECT_FALSE(Exists(node.cert_dir())) << "an Agent that never started wrote to the disk";
}

STORY(Embedding, ABurstFromManyThreadsIsMergedAndEndsWithTheLastValues) {
  constexpr int kThreads = 4;
  constexpr int kChanges = 100;
  Node node("burst");
  const auto agent = ReadyAgent(node);
  const absl::Time began = absl::Now();
  {
    std::vector<std::jthread> threads;
    for (int t = 0; t < kThreads; ++t) {
      threads.emplace_back([&agent, name = absl::StrCat("example.com/r", t)] {
        for (int i = 1; i <= kChanges; ++i) {
          agent->SetFacts(name, {.capacity = {{name, absl::StrCat(i)}}}).IgnoreError();
          agent->Status();
        }
      });
    }
  }
  for (int t = 0; t < kThreads; ++t) {
    Await("the last value", [&] {
      return node.Object()["status"]["capacity"][absl::StrCat("example.com/r", t)].str() ==
             absl::StrCat(kChanges);
    });
  }
  // The rate limit allows ten writes at once, and then one a second.
  const auto writes = static_cast<int64_t>(node.StatusWrites(began).size());
  EXPECT_LE(writes, 10 + 1 + absl::ToInt64Seconds(absl::Now() - began));
  EXPECT_LT(writes, kThreads * kChanges / 2);
}

STORY(Embedding, AHealthCheckThatFailsThrowsOrHangsBlocksReadyButNotTheHeartbeat) {
  enum Behaviour { kPassing, kFailing, kThrowing, kHanging };
  std::atomic<Behaviour> behaviour = kPassing;
  Node node("checked");
  const auto agent = ReadyAgent(node);
  const auto check = [&behaviour] {
    behaviour.wait(kHanging);
    if (behaviour == kThrowing) throw std::runtime_error("a broken invariant");
    return behaviour == kFailing ? absl::UnavailableError("the daemon is down") : absl::OkStatus();
  };
  Must(agent->AddHealthCheck("daemon", check, absl::Milliseconds(200)));
  EXPECT_TRUE(absl::IsAlreadyExists(agent->AddHealthCheck("daemon", check)));
  const base::Handle release([&behaviour] {
    behaviour = kPassing;
    behaviour.notify_all();
  });

  for (const auto& [next, why] :
       {std::pair(kFailing, "the daemon is down"), std::pair(kThrowing, "a broken invariant"),
        std::pair(kHanging, "no answer")}) {
    behaviour = next;
    AwaitNotReady(node, why);
  }
  AwaitRenewal(node);
  behaviour = kPassing;
  behaviour.notify_all();
  Await("Ready again", [&] { return node.Ready(); });
}

STORY(Embedding, HooksThatHangOrThrowNeverStopTheHeartbeat) {
  std::promise<void> released;
  const auto hang = [until = released.get_future().share()](const auto&...) { until.wait(); };
  Node node("stuck-hooks");
  const auto agent =
      NewAgent(node, {.log = hang, .on_node = hang, .on_certificate = [](auto, const auto&) {
                        throw std::runtime_error("no");
                      }});
  const base::Handle release([&] { released.set_value(); });
  Must(agent->Start());
  Must(agent->WaitForReady(kTimeout));
  AwaitRenewal(node);
  AwaitRenewal(node);
  EXPECT_TRUE(agent->Status().last_heartbeat);
}

STORY(Embedding, HooksAreToldOfTheNodeEachCertificateAndTheLog) {
  HookCalls calls;
  Node node("observed");
  const auto agent = ReadyAgent(
      node, {.log = [&](const LogRecord& record) { calls.Add("log " + record.text); },
             .on_node =
                 [&](const kubelet::Node* seen) {
                   calls.Add(seen && seen->unschedulable ? "cordoned" : "node");
                 },
             .on_certificate = [&](CertificateKind,
                                   const CertificateInfo& info) { calls.Add(info.chain_pem); }});
  Patch(node.path(), R"({"spec":{"unschedulable":true}})");
  calls.Await("cordoned");
  calls.Await("log \"Starting\"");

  for (const CertificateKind kind : {CertificateKind::kClient, CertificateKind::kServing}) {
    const AgentStatus status = agent->Status();
    const auto& before =
        kind == CertificateKind::kClient ? status.client_certificate : status.serving_certificate;
    ASSERT_TRUE(before);
    calls.Await(before->chain_pem);
    const CertificateInfo after = Must(agent->Rotate(kind, kTimeout));
    EXPECT_NE(after.chain_pem, before->chain_pem);
    calls.Await(after.chain_pem);
  }
  EXPECT_EQ(calls.Count("PRIVATE KEY") + calls.Count(node.token().substr(7)), 0);
}

STORY(Embedding, AnEmbedderWatchesItsPodsAndWritesTheirStatus) {
  HookCalls calls;
  Node node("pod-host");
  std::unique_ptr<Agent> agent;
  agent = NewAgent(node, {.on_pod = [&](const Pod& pod, bool deleted) {
                     if (deleted) return calls.Add("gone " + pod.name);
                     Pod replaced = pod;
                     replaced.uid = "00000000-0000-0000-0000-000000000000";
                     if (!agent->SetPodStatus(replaced, R"({"phase":"Failed"})").ok())
                       calls.Add("refused");
                     agent->SetPodStatus(pod, R"({"phase":"Running"})").IgnoreError();
                   }});
  const base::Handle stop([&] { agent->Stop(); });
  Must(agent->Start());
  Must(agent->WaitForReady(kTimeout));
  EXPECT_EQ(node.Object()["status"]["allocatable"]["pods"].str(), "110");

  const std::string pod = CreatePod(node, "guest");
  Await("Running", [&] { return Get(pod)["status"]["phase"].str() == "Running"; });
  EXPECT_GT(calls.Count("refused"), 0);
  Delete(pod + "?gracePeriodSeconds=0");
  calls.Await("gone guest");
}

STORY(Embedding, CallsGoOutAsTheNode) {
  Node node("caller");
  const auto agent = ReadyAgent(node);
  const std::string review = Must(agent->Call(
      {.method = "POST",
       .target = "/apis/authentication.k8s.io/v1/selfsubjectreviews",
       .body = R"({"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"})"}));
  EXPECT_EQ(Json::Parse(review)["status"]["userInfo"]["username"].str(), node.user());
  const absl::Status denied =
      agent->Call({.target = "/api/v1/namespaces/kube-system/secrets"}).status();
  EXPECT_TRUE(absl::IsPermissionDenied(denied) && absl::StrContains(denied.message(), "secrets"))
      << denied;
}

STORY(Embedding, ItsOwnRoutesRequireThePortsAuthentication) {
  Node node("router");
  const auto greet = [](HttpExchange& exchange) {
    exchange.Respond(200, "text/plain", "hello " + exchange.request().user);
  };
  const auto agent = ReadyAgent(
      node, {.routes = {{"/greet", greet},
                        {"/throw", [](HttpExchange&) { throw std::runtime_error("no"); }}}});
  const Reply reply = TheCluster().admin().Get(node.path() + "/proxy/greet");
  EXPECT_TRUE(reply.ok() && absl::StartsWith(reply.body, "hello ") && reply.body != "hello ")
      << reply.body;
  EXPECT_EQ(node.Secure("/throw").status, 500);
  cluster::Endpoint anonymous = node.SecureEndpoint();
  anonymous.client_file.clear();
  EXPECT_EQ(HttpClient(anonymous).Get("/greet").status, 401);
}

STORY(Embedding, ItsPodsAndStreamsAreServedOnTheKubeletsRoutes) {
  Node node("supplier");
  const auto say = [](const char* word) {
    return [word](HttpExchange& exchange) { exchange.Respond(200, "text/plain", word); };
  };
  const auto agent = ReadyAgent(
      node,
      {.list_pods =
           [] { return std::vector<std::string>{R"({"metadata":{"name":"own"},"novel":1})"}; },
       .attach = say("attach"),
       .port_forward = say("forward")});
  node.AwaitServing();
  EXPECT_EQ(node.Secure("/pods").json()["items"].items().at(0)["novel"].integer(), 1);
  EXPECT_EQ(node.Secure("/attach/a/b/c").body + node.Secure("/portForward/a/b").body,
            "attachforward");
}

STORY(Embedding, AnExecHandlerGetsTheUpgradedConnectionThroughTheApiServer) {
  Node node("upgraded");
  const auto echo = [](HttpExchange& exchange) {
    exchange.Upgrade({{"Connection", "Upgrade"}, {"Upgrade", "echo"}});
    char byte = 0;
    while (exchange.Read(&byte, 1) == 1) exchange.Write(std::string(2, byte));
  };
  const auto agent = ReadyAgent(node, {.exec = echo});
  const int port = cluster::NewPort();
  const auto proxy =
      Must(Process::Start({{"kubectl", "--kubeconfig", TheCluster().admin_kubeconfig(), "proxy",
                            absl::StrCat("--port=", port)}}));
  Await("kubectl proxy", [&] { return absl::StrContains(proxy->out(), "Starting to serve"); });

  RawClient client("127.0.0.1", port);
  client.Send("POST " + node.path() +
              "/proxy/exec/default/pod/c HTTP/1.1\r\nHost: localhost\r\nConnection: "
              "Upgrade\r\nUpgrade: echo\r\nContent-Length: 0\r\n\r\n");
  ASSERT_TRUE(Contains(client.ReadUntil("\r\n\r\n"), " 101 "));
  client.Send("abc");
  EXPECT_EQ(client.ReadUntil("cc"), "aabbcc");
}

STORY(Embedding, StopNotReadySaysWhyAndFreesTheDirectoryForTheNextAgent) {
  Node node("leaver");
  const auto first = ReadyAgent(node);
  EXPECT_FALSE(NewAgent(node)->Start().ok());
  Must(first->StopNotReady("firmware update", kTimeout));
  EXPECT_TRUE(absl::StrContains(node.Condition("Ready")["message"].str(), "firmware update"));
  EXPECT_FALSE(node.Ready());
  EXPECT_TRUE(absl::IsCancelled(first->WaitForReady()));
  EXPECT_TRUE(absl::IsFailedPrecondition(first->Start()));

  const auto second = ReadyAgent(node);
  EXPECT_TRUE(node.Ready());
}

STORY(Embedding, AWaitNamesWhatIsMissingAndStopEndsIt) {
  Relay relay;
  relay.Down();
  Node node("cut-off", relay.url());
  const auto agent = NewAgent(node);
  Must(agent->Start());
  Await("a timeout that names a wait", [&] {
    const std::vector<Wait> waits = agent->Status().waits;
    const absl::Status status = agent->WaitForReady(absl::Milliseconds(50));
    return absl::IsDeadlineExceeded(status) && !waits.empty() &&
           absl::StrContains(status.message(), waits[0].reason);
  });
  std::atomic<pid_t> waiter = 0;
  std::future<absl::Status> waiting = std::async(std::launch::async, [&] {
    waiter = gettid();
    return agent->WaitForReady();
  });
  // The call reaches the loop before the thread first sleeps, and so before Stop does.
  Await("the waiter to block", [&] {
    return waiter != 0 &&
           absl::StrContains(
               ReadFile(absl::StrCat("/proc/thread-self/../", waiter.load(), "/stat")), ") S ");
  });
  agent->Status();
  ASSERT_EQ(waiting.wait_for(std::chrono::milliseconds(200)), std::future_status::timeout);
  agent->Stop();
  EXPECT_TRUE(absl::IsCancelled(waiting.get()));
}

STORY(Embedding, AnAgentThatStopsForADeletedNodeSaysSo) {
  HookCalls calls;
  Node node("retired");
  node.flags["on-node-deleted"] = "stop";
  const auto agent = ReadyAgent(node, {.on_stopped = [&] { calls.Add("stopped"); }});
  Delete(node.path());
  calls.Await("stopped");
  EXPECT_TRUE(absl::IsCancelled(agent->WaitForReady()));
  EXPECT_FALSE(node.Object());
}

}  // namespace
}  // namespace mooring::e2e
