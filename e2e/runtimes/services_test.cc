// PodServices and the port's routes, as an embedder meets them against a real control plane.
#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "e2e/agent/embedded_agent.h"
#include "e2e/harness/story.h"
#include "e2e/runtimes/runtime_node.h"

namespace mooring::e2e {
namespace {

const bool kConfigured = ConfigureCluster({.scheduler = true});

constexpr char kConfigMaps[] = "/api/v1/namespaces/default/configmaps";

Pod PodAt(const std::string& path) {
  const Json pod = Get(path);
  return {"default", pod["metadata"]["name"].str(), pod["metadata"]["uid"].str(), pod.Dump()};
}

STORY(PodServices, AStatusReplacesTheLastOneSparesOtherWritersAndIsPutBack) {
  Node node("declared");
  const std::string path = CreatePod(node, "declared");
  const auto agent = ReadyAgent(node);
  const Pod pod = PodAt(path);
  const auto await = [&](const std::string& what, const auto& holds) {
    Await(what, [&] { return holds(Get(path)["status"]); });
    return Get(path)["status"];
  };
  Must(agent->pods().ReportStatus(pod, R"({"message":"pulling","podIP":"10.1.1.1",
      "conditions":[{"type":"example.com/own","status":"True"}],
      "containerStatuses":[{"name":"c","state":{"waiting":{"reason":"Pulling"}}}]})"));
  await("the first status",
        [](const Json& status) { return status["message"].str() == "pulling"; });
  const auto set_condition = [&](const std::string& type, const std::string& value) {
    const std::string patch =
        absl::Substitute(R"({"status":{"conditions":[{"type":"$0","status":"$1"}]}})", type, value);
    ASSERT_EQ(Kubectl({"patch", "pod", "declared", "--subresource=status", "-p", patch}).code, 0);
  };
  set_condition("example.com/gate", "True");

  Must(agent->pods().ReportStatus(pod, R"({"phase":"Running","podIPs":[{"ip":"10.1.1.2"}],
      "conditions":[{"type":"Ready","status":"True"}],
      "containerStatuses":[{"name":"c","ready":true,"state":{"running":{}}}]})"));
  const Json second =
      await("the second", [](const Json& status) { return status["phase"].str() == "Running"; });
  EXPECT_FALSE(second["message"] || second["conditions"].Find("type", "example.com/own")) << second;
  EXPECT_TRUE(second["conditions"].Find("type", "example.com/gate") && second["startTime"])
      << second;
  EXPECT_EQ(second["podIPs"].Dump(), R"([{"ip":"10.1.1.2"}])");
  EXPECT_EQ(second["hostIP"].str(), node.address());
  EXPECT_EQ(second["qosClass"].str(), "BestEffort");

  // The node lifecycle controller does this to every pod of a node that has been away.
  set_condition("Ready", "False");
  await("Ready again", [](const Json& status) {
    return status["conditions"].Find("type", "Ready")["status"].str() == "True";
  });
  const auto writes = [&] {
    return std::ranges::count(Audit({.user = node.user(), .resource = "pods/status"}), 200,
                              &AuditEvent::code);
  };
  Await("the audit log", [&] { return writes() >= 3; });
  EXPECT_TRUE(Consistently([&] { return writes() == 3; }, absl::Seconds(2)));

  Must(agent->pods().ReportStatus(pod, R"({"podIPs":[{"ip":"10.1.1.2"},{"ip":"10.1.1.3"}]})"));
  Await("the refusal", [&] { return ShowsWait(*agent, "PodStatusNotDelivered", "status.podIPs"); });
  Delete(path);
  Must(agent->pods().Finish(pod));
  Await("the final DELETE",
        [&] { return !Get(path) && !ShowsWait(*agent, "PodStatusNotDelivered"); });
  CreatePod(node, "declared");
  Await("the replacement", [&] { return absl::IsAborted(agent->pods().ReportStatus(pod, "{}")); });
}

STORY(PodServices, ADeletedPodWithAFinalizerGetsATerminalPhaseAndOneDelete) {
  Node node("finalized");
  const std::string path = CreatePod(node, "finalized");
  Patch(path, R"({"metadata":{"finalizers":["example.com/hold"]}})");
  const auto agent = ReadyAgent(node);
  Must(agent->pods().ReportStatus(PodAt(path), R"({"phase":"Running"})"));
  Must(agent->pods().Finish(PodAt(path)));
  Delete(path);
  const auto deletes = [&] {
    return Audit({.user = node.user(), .verb = "delete", .resource = "pods"}).size();
  };
  Await("the final DELETE", [&] { return deletes() > 0; });
  EXPECT_EQ(Get(path)["status"]["phase"].str(), "Failed");
  EXPECT_TRUE(Consistently([&] { return deletes() == 1; }, absl::Seconds(2)));
}

STORY(PodServices, ATokenIsBoundToItsPodAndWatchesWorkUnderTheNodeAuthorizer) {
  Node node("authorized");
  Create(kConfigMaps, R"({"metadata":{"name":"used"},"data":{"k":"1"}})");
  Create("/api/v1/namespaces/default/pods",
         absl::Substitute(R"({"metadata":{"name":"bound"},"spec":{
      "nodeName":"$0","automountServiceAccountToken":false,"containers":[{"name":"c","image":"none"}],
      "volumes":[{"name":"v","projected":{"sources":[{"configMap":{"name":"used"}},
      {"serviceAccountToken":{"path":"token","audience":"vault"}},
      {"downwardAPI":{"items":[{"path":"labels","fieldRef":{"fieldPath":"metadata.labels"}}]}}]}}]}})",
                          node.name()));
  const auto agent = ReadyAgent(node);
  const Pod pod = PodAt(PodPath("bound"));
  const std::string token = Must(agent->pods().ReadVolume(pod, "v")).back().content;
  const Json review =
      Create("/apis/authentication.k8s.io/v1/tokenreviews",
             absl::Substitute(R"({"spec":{"token":"$0","audiences":["vault"]}})", token));
  EXPECT_EQ(review["status"]["user"]["username"].str(), "system:serviceaccount:default:default");
  EXPECT_TRUE(Contains(review["status"]["user"]["extra"].Dump(), pod.uid));

  HookCalls calls;
  const auto volume =
      Must(agent->pods().WatchVolume(pod, "v", [&](const absl::StatusOr<VolumeFiles>& files) {
        calls.Add(files.ok() ? "labels " + files->at(1).content : files.status().ToString());
      }));
  Patch(PodPath("bound"), R"({"metadata":{"labels":{"tier":"gold"}}})");
  calls.Await("labels tier=\"gold\"");

  const auto note = [&](const WatchEvent& event) {
    calls.Add(absl::StrCat(event.json, event.error.ToString()));
  };
  const auto allowed = Must(agent->pods().Watch({kConfigMaps, "metadata.name=used"}, note));
  const auto forbidden = Must(agent->pods().Watch({"/api/v1/secrets"}, note));
  calls.Await(R"("k":"1")");
  calls.Await("PERMISSION_DENIED");
  Patch(absl::StrCat(kConfigMaps, "/used"), R"({"data":{"k":"2"}})");
  calls.Await(R"("k":"2")");
  Delete(absl::StrCat(kConfigMaps, "/used"));
  calls.Await("FAILED_PRECONDITION: ConfigMap default/used does not exist");
  EXPECT_TRUE(agent->Status().waits.empty());
}

STORY(Kubectl, SaysSoWhenTheNodeHasNoHandler) {
  Node node("no-handlers");
  const std::string path = CreatePod(node, "no-handlers");
  node.Join();
  Patch(path + "/status", R"({"status":{"phase":"Running"}})");
  const std::map<std::string, std::vector<std::string>> commands = {
      {"logs", {"logs", "no-handlers"}},
      {"exec", {"exec", "no-handlers", "--", "true"}},
      {"attach", {"attach", "no-handlers"}}};
  for (const auto& [name, args] : commands) {
    const Outcome outcome = Kubectl(args);
    EXPECT_EQ(outcome.code, 1);
    EXPECT_TRUE(Contains(outcome.err, "this node does not support kubectl " + name));
  }
  ForwardedPort forward("no-handlers", 80);
  HttpClient({.port = forward.port, .tls = false}).Get("/");
  Await("kubectl's message", [&] {
    return absl::StrContains(forward.kubectl->err(),
                             "this node does not support kubectl port-forward");
  });
}

STORY(Kubectl, AnIdleExecEndsAndAHandlerMayStopTheAgent) {
  Node node("idle-exec");
  node.config["streamingConnectionIdleTimeout"] = "1s";
  CreatePod(node, "idle-exec");
  HookCalls calls;
  std::unique_ptr<kubelet::Agent> agent;
  const auto exec = [&](const ExecRequest& request, Stream& stream) {
    if (request.command[0] == "stop") agent->Stop();
    Await("the stream to close", [&] { return stream.Closed(); });
    calls.Add(request.command[0] + " closed");
    return 0;
  };
  agent = ReadyAgent(node, {.streams = {.exec = exec}});
  for (const std::string command : {"idle", "stop"}) {
    Kubectl({"exec", "idle-exec", "--", command});
    calls.Await(command + " closed");
  }
  agent->Stop();
}

STORY(Stats, MetricsServersRoleReadsTheFiguresAndNothingElse) {
  // These are the rules on nodes in metrics-server's own manifest.
  Create("/apis/rbac.authorization.k8s.io/v1/clusterroles",
         R"({"metadata":{"name":"metrics-server"},
      "rules":[{"apiGroups":[""],"resources":["nodes/metrics"],"verbs":["get"]},
               {"apiGroups":[""],"resources":["pods","nodes"],"verbs":["get","list","watch"]}]})");
  Create("/apis/rbac.authorization.k8s.io/v1/clusterroles", R"({"metadata":{"name":"proxy-only"},
      "rules":[{"apiGroups":[""],"resources":["nodes/proxy"],"verbs":["get"]}]})");
  for (const char* name : {"metrics-server", "proxy-only"})
    Must(TheCluster().Bind(name, "User", name));
  const auto get = [](const Node& node, const std::string& user, const std::string& path) {
    cluster::Endpoint endpoint = node.SecureEndpoint();
    endpoint.client_file = ClientFile(user, {});
    return HttpClient(endpoint).Get(path);
  };

  Node node("measured"), other("self-measured");
  const auto stats = [] {
    return std::vector<PodStats>{
        {"default", "web", "1", {{"main", absl::Now(), absl::Seconds(2), 4096}}}};
  };
  const auto agent = ReadyAgent(node, {.pod_stats = stats});
  const Reply page = get(node, "metrics-server", "/metrics/resource");
  ASSERT_EQ(page.status, 200) << page.body;
  const Outcome check =
      Must(cluster::Run({.argv = {"promtool", "check", "metrics"}, .input = page.body}));
  EXPECT_EQ(check.code, 0) << check.err;
  for (
      const char* line :
      {"\nnode_cpu_usage_seconds_total ", "\nnode_memory_working_set_bytes ",
       "\nresource_scrape_error 0",
       R"(container_cpu_usage_seconds_total{container="main",namespace="default",pod="web"} 2 )"}) {
    EXPECT_TRUE(Contains(page.body, line));
  }
  for (const char* path : {"/stats/summary", "/pods", "/exec/a/b/c"}) {
    EXPECT_EQ(get(node, "metrics-server", path).status, 403) << path;
  }
  const Json summary = Get(node.path() + "/proxy/stats/summary");
  EXPECT_GT(summary["node"]["memory"]["workingSetBytes"].integer(), 1 << 20) << summary;
  EXPECT_EQ(summary["pods"].items().at(0)["memory"]["workingSetBytes"].integer(), 4096);

  const auto own = [](HttpExchange& exchange) { exchange.Respond(200, "text/plain", "own"); };
  const auto embedder = ReadyAgent(other, {.routes = {{"/metrics/resource", own}}});
  for (const char* user : {"metrics-server", "proxy-only"}) {
    EXPECT_EQ(get(other, user, "/metrics/resource").body, "own") << user;
  }
}

}  // namespace
}  // namespace mooring::e2e
