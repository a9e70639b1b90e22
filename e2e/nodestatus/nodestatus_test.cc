#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "e2e/harness/containerd.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "e2e/harness/webhook.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "mooring/agent.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

using absl::Seconds;

void AwaitHealthz(Node& node, const std::string& text, absl::Duration timeout = Seconds(90)) {
  node.Await(text, [&] { return absl::StrContains(node.Healthz().body, text); }, timeout);
}

// Waits until the API server calls the webhook, by dry runs that create `object`.
void AwaitInForce(const Webhook& webhook, const std::string& collection,
                  const std::string& object) {
  Await("the webhook", [&] {
    return TheCluster().Call("POST", collection + "?dryRun=All", object).ok() &&
           webhook.calls() > 0;
  });
}

// Counts the node's write requests in the next `period`, during which `text` must stay in its
// waits.
size_t WritesWhileShowing(Node& node, const std::string& text, const std::string& resource,
                          absl::Duration period) {
  const absl::Time since = absl::Now();
  EXPECT_TRUE(Consistently([&] { return absl::StrContains(node.Healthz().body, text); }, period));
  size_t writes = 0;
  for (const AuditEvent& event :
       Audit({.user = node.user(), .verb = "write", .resource = resource, .since = since})) {
    if (event.time < since + period) ++writes;
  }
  return writes;
}

std::string InternalIp(const Node& node) {
  return node.Object()["status"]["addresses"].Find("type", "InternalIP")["address"].str();
}

// Makes `second` another machine with the name and the credentials of `first`.
void Impersonate(Node& second, const Node& first) {
  second.flags["hostname-override"] = first.name();
  second.flags.erase("bootstrap-kubeconfig");
  second.config["rotateCertificates"] = "false";
  second.config["serverTLSBootstrap"] = "false";
  const std::string pair =
      WriteFile(second.directory() + "/pair.pem", ReadFile(first.client_file()));
  WriteFile(second.kubeconfig(), TheCluster().Kubeconfig({.client_file = pair}));
}

STORY(Overdue, AWebhookOnLeasesThatNeverAnswersIsNamed) {
  Node node("no-heartbeat");
  node.Join();
  {
    const Webhook webhook("leases", node.name(), [](const Json&) { return std::nullopt; });
    node.Await("a renewal to hang", [&] { return webhook.calls() > 0; });
    AwaitHealthz(node, "waiting LeaseNotRenewed: cannot renew Lease kube-node-lease/no-heartbeat: ",
                 Seconds(45));
    EXPECT_TRUE(Contains(node.Healthz().body, "mutatingwebhookconfigurations"));
    EXPECT_NE(Mooring({"status", "--root-dir", node.root_dir()}).code, 0);
  }
  node.AwaitHeartbeat();
  node.AwaitNoWaits();
}

STORY(Overdue, AWebhookThatDiscardsRenewalsIsNamed) {
  Node node("frozen-lease");
  node.config["nodeLeaseDurationSeconds"] = "8";
  node.Join();
  const Webhook webhook("leases", node.name(), [](const Json&) {
    return R"([{"op":"add","path":"/spec/renewTime","value":"2020-01-01T00:00:00.000000Z"}])";
  });
  AwaitHealthz(node, "kept the old renewTime");
}

STORY(Undone, AWebhookThatStripsALabelCausesNoLoop) {
  Node node("stripped");
  node.flags["node-labels"] = "rack=7,row=1";
  {
    const Webhook webhook("nodes", node.name(), [](const Json& object) {
      return object["metadata"]["labels"]["rack"]
                 ? R"([{"op":"remove","path":"/metadata/labels/rack"}])"
                 : "[]";
    });
    AwaitInForce(webhook, kNodes, R"({"metadata":{"name":"stripped"}})");
    node.Start();
    EXPECT_TRUE(Contains(node.AwaitEvent("WritesUndone")["message"].str(), "metadata.labels.rack"));
    node.AwaitReady();
    EXPECT_EQ(node.Object()["metadata"]["labels"]["row"].str(), "1");
    EXPECT_LE(WritesWhileShowing(node, "WritesUndone", "nodes", Seconds(20)), 2U);
  }
  node.AwaitNoWaits();
  EXPECT_EQ(node.Object()["metadata"]["labels"]["rack"].str(), "7");
}

STORY(Undone, WebhooksOnTheStatusAndTheCsiNodeCauseNoLoop) {
  Node node("rewritten");
  const Webhook status("nodes/status", node.name(), [](const Json&) {
    return R"([{"op":"add","path":"/status/nodeInfo/osImage","value":"Redacted"}])";
  });
  const Webhook csi_node("csinodes", node.name(), [](const Json&) {
    return R"([{"op":"add","path":"/metadata/annotations","value":{}}])";
  });
  AwaitInForce(csi_node, kCsiNodes, R"({"metadata":{"name":"rewritten"},"spec":{}})");
  node.Start();
  AwaitHealthz(node, "node rewritten: status.nodeInfo.osImage");
  AwaitHealthz(node, "csinode rewritten: metadata.annotations");
  node.AwaitServing();
  EXPECT_LE(WritesWhileShowing(node, "WritesUndone", "nodes/status", Seconds(20)), 4U);
  EXPECT_LE(Audit({.user = node.user(), .verb = "write", .resource = "csinodes"}).size(), 8U);
}

STORY(Duplicate, TwoMooringsNameEachOtherAndTheSurvivorHeals) {
  Node first("twin");
  first.Join();
  Node second("twin-copy");
  Impersonate(second, first);
  second.Start();
  AwaitHealthz(first,
               "DuplicateNodeName: another machine is running as Node twin: it reports "
               "address " +
                   second.address());
  AwaitHealthz(second, "it reports address " + first.address());
  EXPECT_TRUE(Contains(first.AwaitEvent("DuplicateNodeName")["message"].str(), "boot ID"));
  // Both write as one user, and each may make 15 writes a minute.
  EXPECT_LE(WritesWhileShowing(first, "DuplicateNodeName", "", Seconds(30)), 15U);
  second.Stop();
  first.AwaitNoWaits();
  first.Await("its own address", [&] { return InternalIp(first) == first.address(); });
}

STORY(Duplicate, AStockKubeletIsNamed) {
  const Containerd runtime;
  Node ours("contested");
  ours.Join();
  Node stock("contested-stock");
  Impersonate(stock, ours);
  stock.StartKubelet(runtime);
  AwaitHealthz(ours, "it reports address " + stock.address());
  const absl::Time since = absl::Now();
  const size_t writes = WritesWhileShowing(ours, "DuplicateNodeName", "", Seconds(60));
  size_t kubelets = 0;
  for (const AuditEvent& event : Audit({.user = ours.user(), .verb = "write", .since = since})) {
    const bool by_mooring = absl::StrContains(event.raw["userAgent"].str(), "mooring");
    if (!by_mooring && event.time < since + Seconds(60)) ++kubelets;
  }
  std::cout << "Writes in a minute: " << kubelets << " by the kubelet, " << writes - kubelets
            << " by Mooring\n";
  EXPECT_THAT(kubelets, testing::AllOf(testing::Gt(0U), testing::Le(15U)));
  EXPECT_LE(writes - kubelets, 15U);
  stock.Kill();
  ours.AwaitNoWaits();
  ours.Await("its own address", [&] { return InternalIp(ours) == ours.address(); });
}

// The tests' API server is older than 1.35, so it drops the field from every write.
STORY(DeclaredFeatures, AServerThatDropsThemCausesNoLoopAndNoWait) {
  Node node("featured");
  const auto agent = Must(kubelet::Agent::Create(Must(kubelet::OptionsFromFlags(node.Args())),
                                                 {.log = [](const LogRecord&) {}}));
  Must(agent->Start());
  Await("the join", [&] { return node.Ready() && node.Secure("/healthz").ok(); });
  const auto patches_with_features = [&] {
    int count = 0;
    for (const AuditEvent& write : node.StatusWrites())
      count += write.raw["requestObject"]["status"]["declaredFeatures"].Dump() == R"(["A","B"])";
    return count;
  };
  Await("the end of every wait", [&] { return agent->Status().waits.empty(); });
  Must(agent->SetFacts("features", {.declared_features = std::vector<std::string>{"B", "A"}}));
  Await("the patch", [&] { return patches_with_features() > 0; });
  EXPECT_TRUE(Consistently([&] { return agent->Status().waits.empty(); }, Seconds(10)));
  // One more may carry a late change of another field.
  EXPECT_LE(patches_with_features(), 2);
}

// Not a story, since it changes the routes that all nodes see.
TEST(Addresses, TheDefaultRouteIsFoundAmongTenThousand) {
  std::string routes;
  for (int i = 0; i < 10'000; ++i)
    absl::StrAppend(&routes, "route add 172.16.", i / 250, ".", i % 250, "/32 dev node0\n");
  Must(cluster::Ip(routes + "route replace default dev node0\n"));
  Node node("many-routes");
  node.flags.erase("node-ip");
  node.Join();
  EXPECT_EQ(InternalIp(node), cluster::kHostAddress);
}

}  // namespace
}  // namespace mooring::e2e
