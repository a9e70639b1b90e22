// `mooring approve` under the shipped service account. An approver sees every CSR, so these are
// plain tests and run in turn.

#include <algorithm>
#include <csignal>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/fs/files.h"
#include "base/pki/testing/test_requests.h"
#include "e2e/harness/containerd.h"
#include "e2e/harness/csrs.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

using sim::TestKey;
using sim::TestRequest;
using Strings = std::vector<std::string>;

constexpr char kTrust[] = "--trust-node-status";

void MakeNode(const std::string& name, const Strings& addresses, const std::string& spec = "{}") {
  const std::string list =
      absl::StrJoin(addresses, ",", [](std::string* out, const std::string& address) {
        absl::SubstituteAndAppend(
            out, R"({"type":"$0","address":"$1"})",
            absl::ascii_isdigit(address.back()) ? "InternalIP" : "InternalDNS", address);
      });
  if (Get(absl::StrCat(kNodes, "/", name))) Delete(absl::StrCat(kNodes, "/", name));
  Create(kNodes,
         absl::Substitute(R"({"metadata":{"name":"$0"},"spec":$1,"status":{"addresses":[$2]}})",
                          name, spec, list));
}

// Files CSRs as one node.
class Requester {
 public:
  explicit Requester(const std::string& node, const std::string& group = "system:nodes")
      : user_("system:node:" + node),
        client_({.port = TheCluster().port(),
                 .ca_file = TheCluster().ca_file(),
                 .client_file = ClientFile(user_, {group})}) {}

  // Returns the name of the new CSR.
  std::string File(sim::TestRequest request, NewCsr csr = {}) {
    request.common_name = user_;
    csr.request = request.Pem();
    const Reply reply = client_.Send({.method = "POST", .path = kCsrs, .body = csr.ToJson()});
    if (!reply.ok()) throw std::runtime_error(reply.body);
    return reply.json()["metadata"]["name"].str();
  }

 private:
  std::string user_;
  HttpClient client_;
};

Json Conditions(const std::string& csr) {
  return Get(absl::StrCat(kCsrs, "/", csr))["status"]["conditions"];
}

std::vector<Json> Events(const std::string& csr) {
  return Get("/api/v1/events?fieldSelector=involvedObject.name=" + csr)["items"].items();
}

Json AwaitCondition(const std::string& csr, const std::string& type) {
  Await(type + " on " + csr, [&] { return Conditions(csr).Find("type", type) ? true : false; });
  return Conditions(csr).Find("type", type);
}

// Returns the message of its one Event.
std::string AwaitPending(const std::string& csr) {
  Await("an Event on " + csr, [&] { return !Events(csr).empty(); });
  EXPECT_FALSE(Conditions(csr));
  EXPECT_EQ(Events(csr).size(), 1U);
  return Events(csr).front()["message"].str();
}

class Approver : public testing::Test {
 protected:
  static void SetUpTestSuite() { Apply("deploy/approver.yaml"); }
  void TearDown() override {
    Delete(kCsrs);
    for (const auto& process : running_) {
      if (HasFailure()) std::cerr << cluster::Tail(process->err(), 20);
    }
  }

  Strings Command(Strings words, const Strings& flags) const {
    words.insert(words.end(), {"--kubeconfig", kubeconfig_});
    words.insert(words.end(), flags.begin(), flags.end());
    return words;
  }
  Process& Start(const cluster::Command& command) {
    Process& process = *running_.emplace_back(Must(Process::Start(command)));
    Await("the approver", [&] { return absl::StrContains(process.err(), "Judging serving CSRs"); });
    return process;
  }
  Process& Run(const Strings& flags) {
    return Start({.argv = Command({MooringPath(), "approve"}, flags)});
  }

  // The rules that `mooring explain` does not pass.
  Strings Objections(const std::string& csr, const Strings& flags) const {
    Strings rules;
    for (const absl::string_view line :
         absl::StrSplit(Mooring(Command({"explain", csr}, flags)).out, '\n')) {
      const Strings words = absl::StrSplit(line, ' ', absl::SkipEmpty());
      if (words.size() > 1 && (words[0] == "FAIL" || words[0] == "WAIT")) rules.push_back(words[1]);
    }
    return rules;
  }

  Relay relay_;
  const std::string directory_ = Must(cluster::NewDirectory("approver"));
  const std::string kubeconfig_ = WriteFile(directory_ + "/kubeconfig", [this] {
    static const absl::Status kNamed = cluster::AddHost("127.0.0.1", "api.test");
    return TheCluster().Kubeconfig({.token = ServiceAccountToken("mooring-approver"),
                                    .server = absl::StrCat("https://api.test:", relay_.port())});
  }());
  std::vector<std::unique_ptr<Process>> running_;
};

TEST_F(Approver, RefusesToStartWithoutASourceOfTruth) {
  const Outcome outcome = Mooring(Command({"approve"}, {}));
  EXPECT_NE(outcome.code, 0);
  EXPECT_TRUE(Contains(outcome.err, "source of truth"));
}

TEST_F(Approver, AStockKubeletAndAMooringNodeEachGetACertificate) {
  const int port = cluster::NewPort();
  Run({"--provider-ip-prefixes=10.99.0.0/16",
       absl::StrCat("--metrics-bind-address=127.0.0.1:", port)});
  const Containerd runtime;
  Node stock("stock");
  Node ours("ours");
  for (Node* node : {&stock, &ours}) node->AutoApproveServing(false);
  stock.StartKubelet(runtime);
  ours.Start();
  for (Node* node : {&stock, &ours}) node->AwaitServing();

  HttpClient plain({.port = port, .tls = false});
  EXPECT_TRUE(plain.Get("/healthz").ok());
  const std::string metrics = plain.Get("/metrics").body;
  EXPECT_TRUE(Contains(metrics, "mooring_approver_verdicts_total{"));
  EXPECT_EQ(Must(cluster::Run({.argv = {"promtool", "check", "metrics"}, .input = metrics})).code,
            0);
}

TEST_F(Approver, DeniesACsrThatFailsOneRuleForGood) {
  const Strings flags = {"--provider-ip-prefixes=10.0.0.0/8,fd00::/8",
                         R"(--provider-regex=([a-z*]+\.)+example\.com)",
                         "--max-expiration-sec=3600"};
  Run(flags);
  MakeNode("cloudy", {"10.1.0.1", "fd00::1", "a.example.com", "b.example.com", "10.96.0.1",
                      "192.0.2.1", "a.example.com.evil.test"});
  Requester node("cloudy");
  const Strings good = {"10.1.0.1", "fd00:0::1", "A.Example.com", "b.example.com"};
  const std::string other_signer = node.File({.sans = good}, {.signer = "example.com/other"});
  const std::pair<const char*, std::string> cases[] = {
      {"Requester", Requester("cloudy", "system:masters").File({.sans = good})},
      {"Organization", node.File({.sans = good, .organizations = {"system:masters"}})},
      {"Usages",
       node.File({.sans = good}, {.usages = {"digital signature", "server auth", "client auth"}})},
      {"KeyStrength", node.File({.sans = good, .key = sim::TestKey::kRsa1024})},
      {"NotCA", node.File({.sans = good, .ca = true})},
      {"AlternativeNames", node.File({.sans = {"10.1.0.1", "*.example.com"}})},
      {"AlternativeNames", node.File({.sans = {"10.1.0.1", "email:a@example.com"}})},
      {"AlternativeNames", node.File({.sans = {"10.1.0.1", "uri:spiffe://a/b"}})},
      {"Lifetime", node.File({.sans = good}, {.expiration_seconds = 3601})},
      {"NotReserved", node.File({.sans = {"10.96.0.1"}})},
      {"ProviderPrefixes", node.File({.sans = {"192.0.2.1"}})},
      {"ProviderNames", node.File({.sans = {"a.example.com.evil.test"}})}};
  for (const auto& [rule, csr] : cases) {
    EXPECT_TRUE(Contains(AwaitCondition(csr, "Denied").Dump(), rule));
    EXPECT_EQ(Objections(csr, flags), Strings{rule});
  }
  // The Signature rule is a second line of defence, which only the unit tests can reach.
  EXPECT_THAT([&] { node.File({.sans = good, .forged = true}); },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("spec.request")));
  AwaitCondition(node.File({.sans = good}), "Approved");
  EXPECT_FALSE(Conditions(other_signer));
}

TEST_F(Approver, HoldsACsrThatMayBecomeRightAndLooksAgain) {
  Run({kTrust});
  MakeNode(
      "tainted", {"10.2.0.2"},
      R"({"taints":[{"key":"node.cloudprovider.kubernetes.io/uninitialized","effect":"NoSchedule"}]})");
  MakeNode("unwritten", {});
  MakeNode("owner", {"10.2.0.4"});
  MakeNode("rival", {"10.2.0.4"});
  struct Case {
    const char* rule;
    std::string csr;
    std::function<void()> fix;
  };
  const Case cases[] = {
      {"NodeExists", Requester("unborn").File({.sans = {"10.2.0.1"}}),
       [] { MakeNode("unborn", {"10.2.0.1"}); }},
      {"CloudProvider", Requester("tainted").File({.sans = {"10.2.0.2"}}),
       [] { Patch(absl::StrCat(kNodes, "/tainted"), R"({"spec":{"taints":null}})"); }},
      {"NodeAddresses", Requester("unwritten").File({.sans = {"10.2.0.3"}}),
       [] { MakeNode("unwritten", {"10.2.0.3"}); }},
      {"Uncontested", Requester("owner").File({.sans = {"10.2.0.4"}}),
       [] { MakeNode("rival", {}); }}};
  EXPECT_TRUE(Contains(AwaitPending(Requester("rival").File({.sans = {"10.2.0.4"}})), "owner"));
  for (const Case& each : cases) {
    AwaitPending(each.csr);
    EXPECT_EQ(Objections(each.csr, {kTrust}), Strings{each.rule});
    each.fix();
    AwaitCondition(each.csr, "Approved");
  }
}

TEST_F(Approver, ApproveAndExplainHonourKubeconfigInTheEnvironment) {
  MakeNode("ambient", {"10.8.0.1"});
  const std::string csr = Requester("ambient").File({.sans = {"10.8.0.1"}});
  const std::map<std::string, std::string> env = {{"KUBECONFIG", "/absent:" + kubeconfig_}};
  const Outcome explained =
      Must(cluster::Run({.argv = {MooringPath(), "explain", csr, kTrust}, .env = env}));
  EXPECT_EQ(explained.code, 0) << explained.err;
  Start({.argv = {MooringPath(), "approve", kTrust}, .env = env});
  AwaitCondition(csr, "Approved");
}

TEST_F(Approver, TheApiServersHostNeedsAFlag) {
  MakeNode("master", {"api.test"});
  Run({kTrust});
  const std::string csr = Requester("master").File({.sans = {"api.test"}});
  AwaitPending(csr);
  EXPECT_EQ(Objections(csr, {kTrust}), Strings{"APIServerHost"});
  Run({kTrust, "--api-server-nodes=master"});
  AwaitCondition(csr, "Approved");
}

TEST_F(Approver, WithAnInventoryAThiefGetsNothingAndItsVictimRenews) {
  const std::string inventory =
      WriteFile(directory_ + "/inventory.yaml", "victim: [10.3.0.1]\nthief: [10.3.0.2]\n");
  const Strings flags = {"--inventory", inventory};
  Run(flags);
  MakeNode("victim", {"10.3.0.1"});
  MakeNode("thief", {"10.3.0.1", "10.3.0.2", "10.3.0.3"});
  const std::string theft = Requester("thief").File({.sans = {"10.3.0.1"}});
  const std::string unlisted = Requester("thief").File({.sans = {"10.3.0.3"}});
  AwaitCondition(Requester("victim").File({.sans = {"10.3.0.1"}}), "Approved");
  AwaitPending(theft);
  EXPECT_EQ(Objections(unlisted, flags), Strings{"Inventory"});

  WriteFile(inventory, "victim: [10.3.0.1]\nthief: [10.3.0.2, 10.3.0.3]\n");
  AwaitCondition(unlisted, "Approved");
  EXPECT_FALSE(Conditions(theft));
}

TEST_F(Approver, TwoReplicasApproveOnceAndOutlastTheDeathOfOne) {
  Process& doomed = Run({kTrust});
  Run({kTrust});
  MakeNode("busy", {"10.4.0.1"});
  Requester node("busy");
  Strings csrs;
  for (int i = 0; i < 30; ++i) {
    csrs.push_back(node.File({.sans = {"10.4.0.1"}}));
    if (i == 15) doomed.Signal(SIGKILL);
  }
  for (const std::string& csr : csrs) {
    AwaitCondition(csr, "Approved");
    EXPECT_EQ(Conditions(csr).items().size(), 1U);
  }
}

TEST_F(Approver, AFloodFromOneNodeDoesNotQueueAheadOfAnother) {
  MakeNode("quiet", {"10.5.0.1"});
  const std::string good = Requester("quiet").File({.sans = {"10.5.0.1"}});
  Requester flooder("flooder");
  for (int i = 0; i < 300; ++i) flooder.File({.sans = {"127.0.0.1"}});
  const absl::Time start = absl::Now();
  Run({kTrust});
  const auto verdicts = [&] {
    return Audit({.resource = "certificatesigningrequests/approval", .since = start});
  };
  Await("every verdict", [&] { return verdicts().size() >= 301; });
  const std::vector<AuditEvent> order = verdicts();
  EXPECT_LT(std::ranges::find(order, good, &AuditEvent::name) - order.begin(), 30);
}

TEST_F(Approver, ADryRunLogsVerdictsAndWritesNothing) {
  const absl::Time start = absl::Now();
  const Process& approver = Run({kTrust, "--dry-run"});
  MakeNode("rehearsed", {"10.6.0.1"});
  for (const char* san : {"10.6.0.1", "10.6.0.2", "127.0.0.1"}) {
    const std::string csr = Requester("rehearsed").File({.sans = {san}});
    Await("its verdict", [&] { return absl::StrContains(approver.err(), csr); });
  }
  EXPECT_TRUE(Consistently(
      [&] {
        return Audit({.user = "system:serviceaccount:kube-system:mooring-approver",
                      .verb = "write",
                      .since = start})
            .empty();
      },
      absl::Seconds(3)));
}

TEST_F(Approver, InAPodItOutlastsAnOutageAndTheEndOfItsToken) {
  // The namespace has a /run of its own.
  const std::string mounted = "/var/run/secrets/kubernetes.io/serviceaccount/";
  WriteFile(mounted + "ca.crt", ReadFile(TheCluster().ca_file()));
  WriteFile(mounted + "token", ServiceAccountToken("mooring-approver"));
  Start({.argv = {MooringPath(), "approve", kTrust},
         .env = {{"KUBERNETES_SERVICE_HOST", "127.0.0.1"},
                 {"KUBERNETES_SERVICE_PORT", absl::StrCat(relay_.port())}}});

  relay_.Down();
  HttpClient old({.port = TheCluster().port(),
                  .ca_file = TheCluster().ca_file(),
                  .token = ReadFile(mounted + "token")});
  Delete("/api/v1/namespaces/kube-system/serviceaccounts/mooring-approver");
  Apply("deploy/approver.yaml");
  Await("the old token's end", [&] { return old.Get("/version").status == 401; });
  MakeNode("belated", {"10.7.0.1"});
  const std::string csr = Requester("belated").File({.sans = {"10.7.0.1"}});
  relay_.Up();
  WriteFile(mounted + "token", ServiceAccountToken("mooring-approver"));
  AwaitCondition(csr, "Approved");
}

}  // namespace
}  // namespace mooring::e2e
