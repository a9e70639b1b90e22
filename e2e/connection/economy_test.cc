// What saves round trips and bytes, and what happens when it cannot.

#include <string>
#include <vector>

#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

// Starts a bootstrap that nobody approves, and returns its CSR once the spare connection is open.
Csr AwaitSpare(Node& node, const Relay& relay) {
  node.AutoApproveClient(false);
  node.Start();
  Csr csr = AwaitPendingCsr(node.name(), kClientSigner);
  Await("both connections", [&] { return relay.connections() == 2; });
  return csr;
}

STORY(Join, TheCertificatesConnectionIsOpenBeforeItIsIssued) {
  Relay relay;
  Node node("spare", relay.url());
  Approve(AwaitSpare(node, relay));
  node.AwaitServing();
  EXPECT_EQ(relay.connections(), 2);
}

STORY(Join, ASpareConnectionThatWasCutIsNotUsed) {
  Relay relay;
  Node node("spare-cut", relay.url());
  const Csr csr = AwaitSpare(node, relay);
  relay.Cut();
  Await("the bootstrap to connect again", [&] { return relay.connections() > 2; });
  Approve(csr);
  node.AwaitServing();
  EXPECT_FALSE(node.Logged("ApiServerUnreachable"));
}

STORY(Join, TheCsiNodeIsCreatedFirstAndThenGetsItsOwner) {
  Node node("csinode-first");
  node.Join();
  Await("its owner",
        [&] { return !node.CsiNode()["metadata"]["ownerReferences"].items().empty(); });
  EXPECT_FALSE(node.CsiNode()["metadata"]["managedFields"]);
  const cluster::AuditQuery query{.user = node.user(), .resource = "csinodes"};
  Await("the audit log", [&] { return Audit(query).size() >= 2; });
  EXPECT_EQ(Audit(query).at(0).verb, "create");
  EXPECT_EQ(Audit(query).at(1).verb, "update");
}

STORY(Join, ACsrIsWatchedWithoutWaitingForItsCreation) {
  Node node("early-watch");
  node.Join();
  for (const std::string& user : {node.bootstrap_user(), node.user()}) {
    const cluster::AuditQuery query{
        .user = user, .verb = "watch", .resource = "certificatesigningrequests"};
    Await("the audit log", [&] { return !Audit(query).empty(); });
    EXPECT_TRUE(Contains(Audit(query).front().raw["requestURI"].str(), "resourceVersion=0&"));
    EXPECT_EQ(Audit(query).size(), 1U)
        << "that watch must also be the one that brings the certificate";
  }
}

STORY(Report, TheWatchIsReopenedAfterAPeriodicOneAndMissesNothing) {
  Node node("reopened");
  node.config["nodeStatusReportFrequency"] = "1s";
  node.Join();
  Await("the watch to be reopened", [&] {
    return Audit({.user = node.user(), .verb = "watch", .resource = "nodes"}).size() >= 3;
  });
  Patch(node.path(), R"({"spec":{"unschedulable":true}})");
  node.AwaitEvent("NodeNotSchedulable");
  EXPECT_FALSE(node.Logged("WatchNotCurrent"));
}

STORY(Heartbeat, ItIsAPatchOfALeaseWithNoManagedFields) {
  Node node("thrifty");
  node.config["nodeLeaseDurationSeconds"] = "4";
  node.Join();
  for (int i = 0; i < 3; ++i) node.AwaitHeartbeat();
  const Json lease = node.Lease();
  EXPECT_FALSE(lease["metadata"]["managedFields"]);
  EXPECT_EQ(lease["spec"]["holderIdentity"].str(), node.name());
  EXPECT_TRUE(Audit({.user = node.user(), .verb = "update", .resource = "leases"}).empty());
  const std::vector<AuditEvent> patches =
      Audit({.user = node.user(), .verb = "patch", .resource = "leases"});
  EXPECT_LT(patches.at(1).raw["requestObject"].Dump().size(), 100U);
}

STORY(Heartbeat, ARoleThatAllowsOnlyUpdatesStillWorks) {
  Create("/apis/rbac.authorization.k8s.io/v1/clusterroles",
         R"({"metadata":{"name":"no-patch"},"rules":[
      {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["get","create","update"]},
      {"apiGroups":["","storage.k8s.io"],"resources":["*"],"verbs":["*"]}]})");
  Must(TheCluster().Bind("no-patch", "User", "custom-agent"));
  Node node("updates-only");
  node.config["nodeLeaseDurationSeconds"] = "4";
  node.config["serverTLSBootstrap"] = "false";
  node.flags.erase("bootstrap-kubeconfig");
  WriteFile(node.kubeconfig(),
            TheCluster().Kubeconfig({.client_file = ClientFile("custom-agent", {})}));
  node.Start();
  node.AwaitReady();
  for (int i = 0; i < 4; ++i) node.AwaitHeartbeat();
  EXPECT_EQ(Audit({.user = "custom-agent", .verb = "patch", .resource = "leases"}).size(), 1U);
  EXPECT_FALSE(node.Logged("LeaseNotRenewed"));
}

}  // namespace
}  // namespace mooring::e2e
