// Faults around the Node, its Lease, its CSINode and the connection. The simulation checks how soon
// each one heals.
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

void UseShortPeriods(Node& node) {
  node.config["nodeLeaseDurationSeconds"] = "8";
  node.config["nodeStatusReportFrequency"] = "3s";
  node.config["nodeStatusUpdateFrequency"] = "1s";
}

std::string Uid(const Node& node) { return node.Object()["metadata"]["uid"].str(); }

void AwaitOwnedByTheNode(Node& node) {
  node.Await("the owners", [&] {
    const auto owner = [](const Json& object) {
      return object["metadata"]["ownerReferences"].Find("kind", "Node")["uid"].str();
    };
    return !Uid(node).empty() && owner(node.Lease()) == Uid(node) &&
           owner(node.CsiNode()) == Uid(node);
  });
}

STORY(DeletedNode, ItReturnsWithItsCordonAndTaintsAndNamesTheLabelsThatItLost) {
  Node node("phoenix");
  node.Join();
  Patch(node.path(), R"({"metadata":{"labels":{"team":"a","node-role.kubernetes.io/edge":""}},
      "spec":{"unschedulable":true,"taints":[{"key":"quarantine","effect":"NoExecute"}]}})");
  const std::string old = Uid(node);
  Delete(node.path());
  EXPECT_TRUE(Contains(node.AwaitEvent("NodeRegisteredAgain")["message"].str(),
                       "node-role.kubernetes.io/edge"));
  node.AwaitServing();
  const Json object = node.Object();
  EXPECT_NE(Uid(node), old);
  EXPECT_TRUE(object["spec"]["unschedulable"].is_true());
  EXPECT_TRUE(object["spec"]["taints"].Find("key", "quarantine"));
  EXPECT_EQ(object["metadata"]["labels"]["team"].str(), "a");
  EXPECT_FALSE(Audit({.user = node.user(), .verb = "get", .resource = "nodes"}).empty())
      << "no live read";
  AwaitOwnedByTheNode(node);
}

STORY(DeletedNode, RepeatedlyItBacksOffAndRenewsNoLeaseMeanwhile) {
  Node node("unwanted");
  node.config["nodeLeaseDurationSeconds"] = "4";
  node.Join();
  for (int i = 0; i < 4; ++i) {
    node.AwaitReady();
    Delete(node.path());
  }
  node.AwaitLog("deleted 4 times");
  const absl::Time since = absl::Now();
  EXPECT_TRUE(Consistently(
      [&] { return Audit({.user = node.user(), .resource = "leases", .since = since}).empty(); },
      absl::Seconds(4)));
  node.AwaitReady();
}

STORY(DeletedNode, OnRequestItEndsTheAgent) {
  Node node("retiring");
  node.flags["on-node-deleted"] = "stop";
  node.Join();
  Delete(node.path());
  EXPECT_EQ(node.process().Wait(absl::Seconds(90)), 0);
  EXPECT_FALSE(node.Object());
}

STORY(Repair, ALeaseAndACsiNodeThatAreDeletedEditedOrOwnedByAnOldNode) {
  Node node("vandalised");
  UseShortPeriods(node);
  node.Join();
  const std::string lease = absl::StrCat(kLeases, "/", node.name());
  const std::string csi_node = absl::StrCat(kCsiNodes, "/", node.name());
  for (const std::string& path : {lease, csi_node}) Delete(path);
  AwaitOwnedByTheNode(node);
  for (const std::string& path : {lease, csi_node}) {
    Patch(
        path,
        R"({"metadata":{"labels":{"kept":"yes"},"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"vandalised","uid":"old"}]}})");
  }
  Patch(lease, R"({"spec":{"holderIdentity":"thief","leaseDurationSeconds":1}})");
  Patch(csi_node, R"({"spec":{"drivers":[{"name":"ghost.example.com","nodeID":"x"}]}})");
  AwaitOwnedByTheNode(node);
  node.Await("the specs", [&] {
    return node.Lease()["spec"]["holderIdentity"].str() == node.name() &&
           node.CsiNode()["spec"]["drivers"].items().empty();
  });
  EXPECT_EQ(node.Lease()["metadata"]["labels"]["kept"].str(), "yes");
  EXPECT_EQ(node.CsiNode()["metadata"]["labels"]["kept"].str(), "yes");
}

STORY(Repair, AStatusThatTheControlPlaneHasGivenUpOn) {
  Node node("written-off");
  node.Join();
  Patch(
      node.path() + "/status",
      R"({"status":{"conditions":[{"type":"Ready","status":"Unknown"}],"daemonEndpoints":null}})");
  node.AwaitServing();
}

STORY(Connection, RepliesThatAreLostAfterTheWriteLandedDoNoHarm) {
  Relay relay;
  Node node("unanswered", relay.url());
  UseShortPeriods(node);
  node.Join();
  const int before = relay.connections();
  relay.LoseReplies();
  node.Await("a new connection", [&] { return relay.connections() > before; });
  node.AwaitHeartbeat();
  node.AwaitHeartbeat();
  node.AwaitNoWaits();
}

STORY(Connection, OneThatStallsIsReplacedAndTheWatchFollows) {
  Relay relay;
  Node node("stalled", relay.url());
  node.UseInitialisedCloudNode();
  node.Join();
  relay.Stall();
  node.SetAddresses({node.address(), "later.example.com"});
  node.Await("the new name", [&] { return !node.ServedCertificate().names.dns_names.empty(); });
  node.AwaitHeartbeat();
}

STORY(Connection, EveryAddressOfTheNameAndEveryListedServerIsTried) {
  const int port = cluster::NewPort();
  Relay first(TheCluster().port(), "127.0.0.2", port);
  Relay second(TheCluster().port(), "127.0.0.3", port);
  Relay listed;
  for (const char* address : {"127.0.0.2", "127.0.0.3"})
    Must(cluster::AddHost(address, "api.test"));
  Node node("failover", absl::StrCat("https://api.test:", port));
  UseShortPeriods(node);
  node.flags["api-servers"] = listed.url();
  listed.Down();
  first.Down();
  node.Join();
  for (const auto& [from, to] : {std::pair(&second, &first), std::pair(&first, &listed)}) {
    from->Down();
    to->Up();
    node.Await("the next endpoint", [&] { return to->connections() > 0; });
    node.AwaitHeartbeat();
  }
}

STORY(Connection, AServerThatAloneRejectsTheCertificateIsLeft) {
  const auto stranger = Must(cluster::Cluster::Start({.audit = false}));
  Node node("misdirected");
  node.Join();
  node.Stop();
  const std::string both =
      WriteFile(node.directory() + "/both.crt",
                ReadFile(stranger->ca_file()) + ReadFile(TheCluster().ca_file()));
  WriteFile(node.kubeconfig(),
            TheCluster().Kubeconfig(
                {.client_file = node.client_file(), .server = stranger->url(), .ca_file = both}));
  node.flags.erase("bootstrap-kubeconfig");
  node.flags["api-servers"] = TheCluster().url();
  node.Rejoin();
  EXPECT_TRUE(node.Logged(stranger->url()));
}

STORY(Addresses, FailedDiscoveryKeepsTheLastGoodOnes) {
  Node node("unplugged");
  UseShortPeriods(node);
  node.Join();
  const Json addresses = node.Object()["status"]["addresses"];
  const auto ip = [&](const char* verb) {
    return Must(
        cluster::Run({.argv = {"ip", "addr", verb, node.address() + "/16", "dev", "node0"}}));
  };
  ASSERT_EQ(ip("del").code, 0);
  node.AwaitEvent("AddressNotFound");
  EXPECT_EQ(node.Object()["status"]["addresses"], addresses);
  ASSERT_EQ(ip("add").code, 0);
  node.AwaitNoWaits();
  EXPECT_EQ(node.ServingCsrs().size(), 1U);
}

// This is not a STORY, because it stops the API server that the stories share.
TEST(Outage, ANodeOutlastsARestartOfTheApiServer) {
  Node node("survivor");
  UseShortPeriods(node);
  node.Join();
  TheCluster().StopApiServer();
  node.AwaitWait("ApiServerUnreachable");
  Must(TheCluster().StartApiServer());
  node.AwaitHeartbeat();
  node.AwaitServing();
  node.AwaitNoWaits();
  EXPECT_EQ(node.ClientCsrs().size() + node.ServingCsrs().size(), 2U);
}

}  // namespace
}  // namespace mooring::e2e
