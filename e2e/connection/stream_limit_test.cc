// An API server that allows two HTTP/2 streams on a connection, which two watches would fill.

#include <string>

#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

const bool kConfigured =
    ConfigureCluster({.api_server_flags = {"--http2-max-streams-per-connection=2"}});

STORY(StreamLimit, HeartbeatsGoOnWhileWatchesFillAConnection) {
  Node node("narrow");
  node.config["nodeLeaseDurationSeconds"] = "8";
  node.AutoApproveServing(false);
  node.Start();
  node.AwaitReady();
  // The node now watches its Node and its serving CSR.
  node.AwaitWait("CsrPending");
  for (int i = 0; i < 4; ++i) node.AwaitHeartbeat();

  const Outcome rotation = Mooring({"rotate", "client", "--root-dir", node.root_dir()});
  EXPECT_EQ(rotation.code, 0) << rotation.err;
  node.AutoApproveServing(true);
  node.AwaitServing();
  node.AwaitHeartbeat();
  node.AwaitNoWaits();
  EXPECT_FALSE(node.Logged("LeaseNotRenewed"));
}

STORY(StreamLimit, ClientGosSwitchForHttp2IsHonoured) {
  Node node("opted-out");
  node.flags["v"] = "2";
  node.env["DISABLE_HTTP2"] = "1";
  node.Join();
  EXPECT_TRUE(node.Logged("HTTP/1.1"));
}

}  // namespace
}  // namespace mooring::e2e
