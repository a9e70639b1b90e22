// A node joins, restarts and rotates its certificates. The BUILD file also runs these tests against
// older control planes.
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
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

using Strings = std::vector<std::string>;

constexpr char kUninitialized[] = "node.cloudprovider.kubernetes.io/uninitialized";
// A second status write or an extra CSR would appear within this time.
constexpr absl::Duration kQuiet = absl::Seconds(4);

int64_t ReportedPort(const Node& node) {
  return node.Object()["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"].integer();
}

STORY(ControlPlane, IsTheReleaseThatWasAskedFor) {
  const char* release = std::getenv("MOORING_KUBERNETES");
  EXPECT_TRUE(Contains(Get("/version")["gitVersion"].str(),
                       absl::StrCat("v", release != nullptr ? release : "1.34", ".")));
}

STORY(Join, AFreshNodeBecomesReadyWithBothCertificates) {
  Node node("fresh");
  const std::string v6 = Must(cluster::NewAddressV6());
  node.flags.erase("cert-dir");
  node.flags["node-ip"] = node.address() + "," + v6;
  node.flags["node-labels"] = "rack=7";
  node.flags["register-with-taints"] = "edge=yes:NoSchedule";
  node.flags["provider-id"] = "metal://fresh";
  node.config["systemReserved"] = "{cpu: 500m}";
  node.Join();

  const Json object = node.Object();
  const Json status = object["status"];
  EXPECT_EQ(object["metadata"]["labels"]["rack"].str(), "7");
  EXPECT_EQ(object["metadata"]["labels"]["kubernetes.io/hostname"].str(), "fresh");
  EXPECT_EQ(object["spec"]["taints"].Find("key", "edge")["value"].str(), "yes");
  EXPECT_EQ(object["spec"]["providerID"].str(), "metal://fresh");
  const int64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
  EXPECT_EQ(status["capacity"]["cpu"].str(), absl::StrCat(cpus));
  EXPECT_EQ(status["allocatable"]["cpu"].str(), absl::StrCat(cpus * 1000 - 500, "m"));
  EXPECT_EQ(status["allocatable"]["pods"].str(), "0");
  utsname machine{};
  uname(&machine);
  EXPECT_EQ(status["nodeInfo"]["kernelVersion"].str(), machine.release);
  EXPECT_EQ(node.Condition("PIDPressure")["reason"].str(), "KubeletHasSufficientPID");
  EXPECT_EQ(ReportedPort(node), node.port());

  const auto owned = [&object](const Json& other) {
    return other["metadata"]["ownerReferences"].Find("kind", "Node")["uid"] ==
           object["metadata"]["uid"];
  };
  Await("the owners", [&] { return owned(node.Lease()) && owned(node.CsiNode()); });
  EXPECT_EQ(node.ClientCsrs().size(), 1U);
  EXPECT_EQ(node.ServingCsrs().size(), 1U);
  EXPECT_EQ(node.ServedCertificate().names.ip_addresses, (Strings{node.address(), v6}));
  EXPECT_EQ(node.ServedCertificate().der, Leaf(node.serving_file()).der);
  EXPECT_EQ(Leaf(node.client_file()).names.common_name, node.user());
  for (const char* reason : {"Starting", "NodeHasSufficientMemory", "NodeReady"})
    node.AwaitEvent(reason);
  Patch(node.path(), R"({"spec":{"unschedulable":true}})");
  node.AwaitEvent("NodeNotSchedulable");
  EXPECT_FALSE(node.Logged(node.token().substr(7)));
  EXPECT_EQ(node.Stop(), 0);
}

STORY(Join, WithoutNodeIpItTakesTheAddressOfItsName) {
  Node node("named");
  node.flags.erase("node-ip");
  Must(cluster::AddHost(node.address(), "named"));
  node.Join();
  EXPECT_EQ(node.Object()["status"]["addresses"].Find("type", "InternalIP")["address"].str(),
            node.address());
}

STORY(Join, ARestartWithUnchangedStatusWritesItOnceAndFilesNoCsr) {
  Node node("restarted");
  node.Join();
  const Json ready = node.Condition("Ready");
  node.Stop();
  const absl::Time start = node.Rejoin();
  EXPECT_TRUE(Consistently([&] { return node.StatusWrites(start).size() == 1; }, kQuiet));
  const Json patch = node.StatusWrites(start).front().raw["requestObject"]["status"];
  EXPECT_EQ(patch["daemonEndpoints"]["kubeletEndpoint"]["Port"].integer(), node.port());
  EXPECT_EQ(patch["conditions"].Find("type", "Ready")["status"].str(), "True");
  EXPECT_EQ(node.Condition("Ready")["lastTransitionTime"], ready["lastTransitionTime"]);
  EXPECT_EQ(node.ClientCsrs().size() + node.ServingCsrs().size(), 2U);
}

STORY(Join, ARestartWithoutAServingCertificateFilesOneCsr) {
  Node node("lost-certificate");
  node.Join();
  node.Stop();
  for (const std::string& name : ListDirectory(node.cert_dir())) {
    if (absl::StartsWith(name, "kubelet-server")) unlink((node.cert_dir() + "/" + name).c_str());
  }
  node.Rejoin();
  node.AwaitServing();
  EXPECT_EQ(node.ServingCsrs().size(), 2U);
  EXPECT_EQ(node.ClientCsrs().size(), 1U);
}

STORY(Join, APreCreatedNodeWithPortZeroIsAdoptedAndKeepsWhatOthersOwn) {
  Node node("adopted");
  const Json made = Create(
      kNodes,
      R"({"metadata":{"name":"adopted","labels":{"node-role.kubernetes.io/edge":""},"annotations":{"a":"b"}},
      "spec":{"taints":[{"key":"theirs","effect":"NoSchedule"}]},
      "status":{"capacity":{"example.com/dongle":"3"},"conditions":[{"type":"NetworkUnavailable","status":"False"}]}})");
  node.flags["node-labels"] = "rack=7";
  node.flags["register-with-taints"] = "ours:NoSchedule";
  node.Join();
  node.Await("the label", [&] { return node.Object()["metadata"]["labels"]["rack"].str() == "7"; });
  const Json object = node.Object();
  EXPECT_EQ(object["metadata"]["uid"], made["metadata"]["uid"]);
  EXPECT_EQ(ReportedPort(node), node.port());
  EXPECT_TRUE(object["metadata"]["labels"]["node-role.kubernetes.io/edge"]);
  EXPECT_EQ(object["metadata"]["annotations"]["a"].str(), "b");
  EXPECT_TRUE(object["spec"]["taints"].Find("key", "theirs"));
  EXPECT_EQ(object["status"]["allocatable"]["example.com/dongle"].str(), "3");
  EXPECT_EQ(node.Condition("NetworkUnavailable")["status"].str(), "False");
  EXPECT_TRUE(node.Logged("may not change its taints"));
}

STORY(Join, ARestartOnAnotherPortReportsThePortThatIsBound) {
  Node node("moved");
  node.Join();
  node.Stop();
  node.flags["port"] = "0";
  node.Rejoin();
  EXPECT_NE(absl::StrCat(ReportedPort(node)), node.config["port"]);
  node.AwaitServing();
}

// Acts as the cloud controller, which removes the taint and then sets the addresses.
void ExpectOneCsrForTheCloudsAddresses(Node& node) {
  node.flags["cloud-provider"] = "external";
  node.Start();
  node.AwaitReady();
  node.AwaitWait("WaitingForCloudProvider");
  ASSERT_TRUE(node.Object()["spec"]["taints"].Find("key", kUninitialized));
  node.AwaitEvent("WaitingForCloudProvider");
  EXPECT_TRUE(node.ServingCsrs().empty());
  Patch(node.path(), R"({"spec":{"taints":null}})");
  node.SetAddresses({node.address(), "cloud.example.com"});
  node.AwaitServing();
  ASSERT_EQ(node.ServingCsrs().size(), 1U);
  EXPECT_EQ(node.ServingCsrs().front().request.names.dns_names, Strings{"cloud.example.com"});
  const Strings around = absl::StrSplit(node.Log(), "reason=\"WaitingForCloudProvider\"");
  EXPECT_EQ(around.size(), 2U) << "the wait is logged once";
}

STORY(Cloud, TheOrdinarySequenceGivesOneCsrWithNodeIp) {
  Node node("cloud-with-ip");
  ExpectOneCsrForTheCloudsAddresses(node);
  EXPECT_EQ(node.Object()["metadata"]["annotations"]["alpha.kubernetes.io/provided-node-ip"].str(),
            node.address());
}

STORY(Cloud, TheOrdinarySequenceGivesOneCsrWithoutNodeIp) {
  Node node("cloud-without-ip");
  node.flags.erase("node-ip");
  ExpectOneCsrForTheCloudsAddresses(node);
}

STORY(Cloud, WithoutTheWaitItFilesACsrDespiteTheTaint) {
  Node node("not-waiting");
  node.flags["cloud-provider"] = "external";
  node.flags["wait-for-cloud-provider"] = "false";
  node.Join();
  EXPECT_TRUE(node.Object()["spec"]["taints"].Find("key", kUninitialized));
}

STORY(Cloud, WithNoIpThereIsNoCsr) {
  Node node("addressless");
  node.flags.erase("node-ip");
  node.flags["cloud-provider"] = "external";
  node.flags["wait-for-cloud-provider"] = "false";
  node.Start();
  node.AwaitEvent("NodeHasNoIp");
  EXPECT_TRUE(node.ServingCsrs().empty());
}

STORY(Cloud, AnInitialisedNodeDoesNotWaitAndAnAddedAddressGetsACertificate) {
  Node node("grown");
  node.UseInitialisedCloudNode();
  node.Join();
  EXPECT_FALSE(node.Logged("WaitingForCloudProvider"));
  node.SetAddresses({node.address(), "192.0.2.7"});
  node.Await("the address in the certificate",
             [&] { return node.ServedCertificate().names.ip_addresses.size() == 2; });
  EXPECT_EQ(node.ServingCsrs().size(), 2U);
}

STORY(Join, BothCertificatesRotateWhileItRunsWithNoFailedHeartbeat) {
  Node node("rotating");
  node.AutoApproveClient(false);
  node.AutoApproveServing(false);
  node.config["nodeLeaseDurationSeconds"] = "4";
  node.Start();
  std::map<std::string, Strings> issued;
  node.Await("three of each certificate", [&] {
    for (const char* signer : {kClientSigner, kServingSigner}) {
      for (const Csr& csr : Csrs(node.name(), signer)) {
        const absl::Duration life = issued[signer].size() < 2 ? absl::Seconds(20) : absl::Hours(1);
        if (csr.pending())
          issued[signer].push_back(
              Sign(csr, [&](base::CertificateSpec& spec) { spec.not_after = absl::Now() + life; }));
      }
    }
    return issued[kClientSigner].size() == 3 && issued[kServingSigner].size() == 3;
  });
  node.Await("the last two in use", [&] {
    return base::ToPem({node.ServedCertificate()}) == issued[kServingSigner].back() &&
           base::ToPem({Leaf(node.client_file())}) == issued[kClientSigner].back();
  });
  node.AwaitHeartbeat();
  EXPECT_EQ(Audit({.user = node.bootstrap_user(), .verb = "create"}).size(), 1U)
      << "renewals use the node's own certificate";
  for (const AuditEvent& write : Audit({.user = node.user(), .resource = "leases"}))
    EXPECT_LT(write.code, 300);
  node.Await("only the current and previous pairs", [&] {
    return std::ranges::count_if(ListDirectory(node.cert_dir()), [](const std::string& name) {
             return !absl::EndsWith(name, "-cas");
           }) == 6;
  });
}

STORY(Join, AnApiServerThatComesTwentySecondsLateIsWaitedFor) {
  Relay relay;
  relay.Down();
  Node node("early", relay.url());
  node.Start();
  node.AwaitWait("ApiServerUnreachable");
  EXPECT_TRUE(Consistently([&] { return node.Healthz().ok(); }, absl::Seconds(20)));
  relay.Up();
  node.AwaitServing();
  EXPECT_TRUE(node.CsiNode());
}

STORY(Join, ReadyIsHeldUntilTheCsiNodeCanBeMade) {
  if (std::stoi(Get("/version")["minor"].str()) < 30) {
    GTEST_SKIP() << "this test needs ValidatingAdmissionPolicy, which came with Kubernetes 1.30";
  }
  Node node("held");
  const std::string admission = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic";
  Create(
      admission + "ies",
      R"({"metadata":{"name":"held"},"spec":{"validations":[{"expression":"object.metadata.name != 'held'"}],
      "matchConstraints":{"resourceRules":[{"apiGroups":["storage.k8s.io"],"apiVersions":["v1"],"operations":["CREATE"],"resources":["csinodes"]}]}}})");
  Create(
      admission + "ybindings",
      R"({"metadata":{"name":"held"},"spec":{"policyName":"held","validationActions":["Deny"]}})");
  Await("the policy", [&] {
    return !TheCluster()
                .Call("POST", absl::StrCat(kCsiNodes, "?dryRun=All"),
                      R"({"metadata":{"name":"held"},"spec":{}})")
                .ok();
  });
  node.Start();
  node.AwaitEvent("CsiNodeNotWritten");
  EXPECT_TRUE(Contains(node.Condition("Ready")["message"].str(), "CSINode"));
  EXPECT_TRUE(node.Lease());
  Delete(admission + "ybindings/held");
  node.AwaitReady();
}

STORY(Start, BadInputGetsOneErrorThatNamesItAndChangesNothing) {
  const auto expect_refusal = [](const std::function<void(Node&)>& misconfigure,
                                 const std::string& named) {
    Node node("refused");
    misconfigure(node);
    Strings args = node.Args();
    const Outcome outcome = Mooring(std::move(args));
    EXPECT_NE(outcome.code, 0);
    EXPECT_TRUE(Contains(outcome.err, named));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
    EXPECT_FALSE(Exists(node.root_dir()) || Exists(node.kubeconfig()));
  };
  expect_refusal([](Node& node) { node.flags["node-lables"] = "a=b"; }, "--node-labels");
  expect_refusal([](Node& node) { node.flags["node-labels"] = "node-role.kubernetes.io/master="; },
                 "node-role.kubernetes.io/master");
  expect_refusal([](Node& node) { node.config["maxPods"] = "many"; }, "config.yaml:");
  expect_refusal([](Node& node) { node.flags["client-ca-file"] = "/missing.crt"; }, "/missing.crt");
  expect_refusal(
      [](Node& node) {
        WriteFile(node.bootstrap_kubeconfig(), "clusters: 3\ncurrent-context: a\n");
      },
      "bootstrap.kubeconfig:");
}

STORY(Start, ASecondCopyIsRefusedTheCertificateDirectory) {
  Node node("twice");
  node.Join();
  const Outcome second = Mooring(node.Args());
  EXPECT_NE(second.code, 0);
  EXPECT_TRUE(Contains(second.err, node.cert_dir()));
  node.AwaitServing();
}

}  // namespace
}  // namespace mooring::e2e
