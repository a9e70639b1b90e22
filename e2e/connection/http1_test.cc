// An API server that offers only HTTP/1.1.

#include <string>

#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

const bool kConfigured = ConfigureCluster({.api_server_flags = {"--disable-http2-serving"}});

// The node can learn of a new address only through its watch.
void ExpectTheWatchToWork(Node& node) {
  node.SetAddresses({node.address(), "later.example.com"});
  node.Await("the new name", [&] { return !node.ServedCertificate().names.dns_names.empty(); });
}

STORY(Http1, ANodeJoinsAndReusesItsConnections) {
  Relay relay;
  Node node("plain", relay.url());
  node.flags["v"] = "2";
  node.config["nodeLeaseDurationSeconds"] = "4";
  node.Join();
  EXPECT_TRUE(node.Logged("HTTP/1.1"));
  const int connections = relay.connections();
  for (int i = 0; i < 8; ++i) node.AwaitHeartbeat();
  EXPECT_LE(relay.connections(), connections + 2);
  node.AwaitNoWaits();
}

STORY(Http1, ARotationProvesItsCertificateAndMovesTheWatch) {
  Node node("plain-rotated");
  node.UseInitialisedCloudNode();
  node.Join();
  const std::string before = Leaf(node.client_file()).der;
  const Outcome rotation = Mooring({"rotate", "client", "--root-dir", node.root_dir()});
  EXPECT_EQ(rotation.code, 0) << rotation.err;
  node.Await("the new certificate", [&] { return Leaf(node.client_file()).der != before; });
  ExpectTheWatchToWork(node);
  node.AwaitHeartbeat();
}

STORY(Http1, AStallIsNoticedWithoutPingsAndTheWatchFollows) {
  Relay relay;
  Node node("plain-stalled", relay.url());
  node.UseInitialisedCloudNode();
  node.Join();
  relay.Stall();
  ExpectTheWatchToWork(node);
  node.AwaitHeartbeat();
  node.AwaitNoWaits();
}

STORY(Http1, ClosedConnectionsAreReplaced) {
  Relay relay;
  Node node("plain-cut", relay.url());
  node.UseInitialisedCloudNode();
  node.Join();
  relay.Cut();
  ExpectTheWatchToWork(node);
  node.AwaitHeartbeat();
}

}  // namespace
}  // namespace mooring::e2e
