#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "e2e/harness/containerd.h"
#include "e2e/harness/csi_plugin.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

constexpr char kDriver[] = "disk.example.com";

Json NodeIds(const Node& node) {
  return Json::Parse(
      node.Object()["metadata"]["annotations"]["csi.volume.kubernetes.io/nodeid"].str());
}

void AwaitDriver(Node& node, bool published) {
  node.Await(published ? "the driver" : "the driver to go", [&] {
    return static_cast<bool>(node.CsiNode()["spec"]["drivers"].Find("name", kDriver)) ==
               published &&
           static_cast<bool>(NodeIds(node)[kDriver]) == published;
  });
}

STORY(Csi, ADriverIsPublishedAsAStockKubeletPublishesIt) {
  const Containerd runtime;
  Node stock("stock");
  const CsiPlugin theirs(stock.root_dir(), kDriver);
  stock.StartKubelet(runtime);
  Node node("ours");
  node.Join();
  const CsiPlugin ours(node.root_dir(), kDriver);
  for (Node* each : {&stock, &node}) {
    AwaitDriver(*each, true);
    EXPECT_EQ(each->Object()["metadata"]["labels"]["disk.example.com/zone"].str(), "a");
  }
  EXPECT_EQ(node.CsiNode()["spec"], stock.CsiNode()["spec"]);
  EXPECT_EQ(node.CsiNode()["metadata"]["annotations"], stock.CsiNode()["metadata"]["annotations"]);
  EXPECT_EQ(NodeIds(node), NodeIds(stock));
  Await("both to be told",
        [&] { return ours.verdict() == "registered" && theirs.verdict() == "registered"; });
}

STORY(Csi, DriversUnderK8sIoAreRegistered) {
  Node node("upstream-drivers");
  const CsiPlugin nfs(node.root_dir(), "nfs.csi.k8s.io");
  const CsiPlugin secrets(node.root_dir(), "secrets-store.csi.k8s.io");
  node.Join();
  node.Await("both drivers", [&] {
    return node.CsiNode()["spec"]["drivers"].items().size() == 2 &&
           NodeIds(node).keys().size() == 2 && nfs.verdict() == "registered" &&
           secrets.verdict() == "registered";
  });
  node.AwaitNoWaits();
}

STORY(Csi, ADriverSurvivesRestartsAndDeletionsAndIsRemovedWithItsSocket) {
  Node node("keeper");
  node.config["nodeStatusReportFrequency"] = "3s";
  std::optional<CsiPlugin> plugin(std::in_place, node.root_dir(), kDriver);
  node.Join();
  AwaitDriver(node, true);
  const Json before = node.CsiNode();
  node.Stop();
  node.Rejoin();
  node.AwaitLog("Registered a CSI driver");
  EXPECT_EQ(node.CsiNode(), before);

  Delete(absl::StrCat(kCsiNodes, "/keeper"));
  AwaitDriver(node, true);
  Delete(node.path());
  AwaitDriver(node, true);
  plugin.reset();
  AwaitDriver(node, false);
}

STORY(Csi, ADriverRemovedWhileTheAgentWasDownIsWithdrawn) {
  Node node("driver-removed");
  {
    const CsiPlugin plugin(node.root_dir(), kDriver);
    node.Join();
    AwaitDriver(node, true);
    node.Stop();
  }
  node.Start();
  AwaitDriver(node, false);
}

STORY(Csi, BadPluginsAffectNoOther) {
  Node node("mixed");
  const CsiPlugin hung(node.root_dir(), "a-hung.example.com", "");
  const CsiPlugin ancient(node.root_dir(), "ancient.example.com", "0.3.0");
  const CsiPlugin misnamed(node.root_dir(), "bad name");
  const CsiPlugin good(node.root_dir(), kDriver);
  node.Join();
  AwaitDriver(node, true);
  node.AwaitWait("CsiPluginNotRegistered");
  Await("the refusals", [&] {
    return absl::StrContains(ancient.verdict(), "none is 1.x") &&
           absl::StrContains(misnamed.verdict(), "DNS name");
  });
  EXPECT_EQ(node.CsiNode()["spec"]["drivers"].items().size(), 1U);
}

}  // namespace
}  // namespace mooring::e2e
