#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "e2e/harness/csrs.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

using Strings = std::vector<std::string>;

std::vector<Json> NodesOf(const std::string& prefix) {
  return Get(absl::StrCat(kNodes, "?labelSelector=mooring/simulated%3D", prefix))["items"].items();
}

// Runs it until all have a Lease and it says that they are Ready, and returns its summary.
Json RunFleet(const std::string& prefix, int nodes, Strings args = {}) {
  args.insert(args.begin(), {MooringPath(), "fleet", "--bootstrap-kubeconfig",
                             Must(TheCluster().NewBootstrapKubeconfig()), "--name-prefix", prefix,
                             absl::StrCat("--nodes=", nodes), "-o", "json"});
  const auto fleet = Must(Process::Start({.argv = args}));
  Await("the fleet", [&] {
    return absl::StrContains(fleet->err(), absl::StrCat("started, ", nodes, " Ready"));
  });
  EXPECT_EQ(fleet->Stop(), 0) << fleet->err();
  return Json::Parse(fleet->out());
}

STORY(Fleet, EachNodeHasItsOwnIdentityAndCleanupTakesExactlyThoseOfOneFleet) {
  Create(kNodes, R"({"metadata":{"name":"a-1000"}})");
  for (int i = 0; i < 3; ++i) AutoApproveServing(absl::StrCat("a-b-", i), true);
  RunFleet("a-b", 3, {"--rotate-server-certificates", "--first-ip=198.19.0.255"});
  Await("a serving CSR", [] { return !Csrs("a-b-1", kServingSigner).empty(); });
  EXPECT_EQ(Csrs("a-b-1", kServingSigner).front().request.names.ip_addresses,
            Strings{"198.19.1.0"});

  const Json summary = RunFleet("a", 20);
  EXPECT_EQ(summary["ready"].integer(), 20);
  EXPECT_EQ(summary["joinSeconds"]["ready"]["count"].integer(), 20);
  std::set<std::string> keys;
  for (const Json& node : NodesOf("a")) {
    const std::string name = node["metadata"]["name"].str();
    EXPECT_TRUE(node["spec"]["taints"].Find("key", "mooring/simulated"));
    EXPECT_FALSE(
        Audit({.user = "system:node:" + name, .verb = "create", .resource = "leases"}).empty());
    keys.insert(Csrs(name, kClientSigner).at(0).request.public_key);
  }
  EXPECT_EQ(keys.size(), 20U);

  EXPECT_EQ(Mooring({"fleet", "--cleanup", "--name-prefix=a", "--kubeconfig",
                     TheCluster().admin_kubeconfig()})
                .code,
            0);
  EXPECT_TRUE(NodesOf("a").empty());
  EXPECT_EQ(NodesOf("a-b").size(), 3U);
  EXPECT_TRUE(Get(absl::StrCat(kNodes, "/a-1000")));
}

STORY(Fleet, WithADirectoryItResumesWithNoNewCsr) {
  const Strings state = {"--state-dir", Must(cluster::NewDirectory("fleet"))};
  for (int run = 0; run < 2; ++run) RunFleet("kept", 2, state);
  EXPECT_EQ(Csrs("kept-1", kClientSigner).size(), 1U);
}

STORY(Fleet, ItEndsOnTimeAndFailsIfNodesDidNotJoin) {
  const std::string unapproved =
      WriteFile(Must(cluster::NewDirectory("fleet")) + "/kubeconfig",
                TheCluster().Kubeconfig({.token = Must(TheCluster().NewToken(false))}));
  const Outcome outcome = Mooring({"fleet", "--bootstrap-kubeconfig", unapproved,
                                   "--name-prefix=stuck", "--nodes=2", "--duration=2s"});
  EXPECT_EQ(outcome.code, 1);
  EXPECT_TRUE(Contains(outcome.out, "0 of 2 nodes Ready"));
}

STORY(Fleet, TooFewFilesGetTheRemedy) {
  const Outcome outcome = Must(cluster::Run(
      {.argv = {"prlimit", "--nofile=100", MooringPath(), "fleet", "--nodes=100",
                "--bootstrap-kubeconfig", Must(TheCluster().NewBootstrapKubeconfig())}}));
  EXPECT_TRUE(Contains(outcome.err, "ulimit -Hn 264"));
}

STORY(Fleet, TheJobIsValidAndItsArgumentsWork) {
  Apply("deploy/fleet-job.yaml");
  const Json spec = Get("/apis/batch/v1/namespaces/kube-system/jobs/mooring-fleet")["spec"];
  EXPECT_EQ(spec["completionMode"].str(), "Indexed");
  Strings args;
  for (const Json& arg : spec["template"]["spec"]["containers"].items().at(0)["args"].items()) {
    if (!absl::StartsWith(arg.str(), "--bootstrap") && !absl::StartsWith(arg.str(), "--nodes"))
      args.push_back(absl::StrReplaceAll(arg.str(), {{"$(INDEX)", "7"}}));
  }
  RunFleet("overridden", 1, args);
  EXPECT_EQ(NodesOf("sim7").size(), 1U);
}

}  // namespace
}  // namespace mooring::e2e
