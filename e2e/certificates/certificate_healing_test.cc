// Faults around CSRs, stored pairs and credentials. The simulation checks how soon each one heals.
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fcntl.h>
#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/event/handle.h"
#include "base/fs/files.h"
#include "base/pki/keys.h"
#include "base/pki/testing/seeded_keys.h"
#include "base/util/descriptor.h"
#include "base/util/text.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"
#include "tools/cluster/authority.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

using Strings = std::vector<std::string>;

constexpr absl::Duration kQuiet = absl::Seconds(5);

std::string Issue(const std::string& user, absl::Duration from = -absl::Hours(1),
                  absl::Duration until = absl::Hours(24)) {
  return Must(
      TheCluster().authority().Issue({.common_name = user, .organizations = {"system:nodes"}},
                                     absl::Now() + from, absl::Now() + until));
}

// Leaves the node with this pair alone, as an earlier process might have.
void Plant(const Node& node, const std::string& pem) {
  const std::string name = "kubelet-client-2020-01-01-00-00-00.pem";
  WriteFile(node.cert_dir() + "/" + name, pem);
  Must(base::RealFiles()->Symlink(name, node.client_file()));
  WriteFile(node.kubeconfig(), TheCluster().Kubeconfig({.client_file = node.client_file()}));
}

int CountFiles(const Node& node, const std::string& part) {
  return std::ranges::count_if(ListDirectory(node.cert_dir()), [&](const std::string& name) {
    return absl::StrContains(name, part);
  });
}

void Rotate(const Node& node, const std::string& kind) {
  const Outcome outcome = Mooring({"rotate", kind, "--root-dir", node.root_dir()});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
}

STORY(PendingCsr, RestartsResumeItAndApprovingItLateWorks) {
  Node node("patient");
  node.AutoApproveClient(false);
  node.AutoApproveServing(false);
  for (const char* signer : {kClientSigner, kServingSigner}) {
    for (int start = 0; start < 3; ++start) {
      node.Start();
      node.AwaitLog(absl::StrCat("for ", signer, " is not approved"));
      node.Kill();
    }
    ASSERT_EQ(Csrs(node.name(), signer).size(), 1U);
    Approve(Csrs(node.name(), signer).front());
  }
  node.Join();
  EXPECT_EQ(node.ClientCsrs().size() + node.ServingCsrs().size(), 2U);
}

STORY(PendingCsr, ADeletedOneIsFiledAgainAndNewAddressesSupersedeIt) {
  Node node("superseded");
  node.UseInitialisedCloudNode();
  node.AutoApproveServing(false);
  node.Start();
  Delete(absl::StrCat(kCsrs, "/", AwaitPendingCsr(node.name(), kServingSigner).name));
  const Csr old = AwaitPendingCsr(node.name(), kServingSigner);
  node.SetAddresses({node.address(), "new.example.com"});
  node.Await("a second CSR", [&] { return node.ServingCsrs().size() == 2; });
  Sign(old);
  EXPECT_TRUE(Consistently([&] { return node.ServedCertificate().der.empty(); }, absl::Seconds(2)));
  node.AutoApproveServing(true);
  node.AwaitServing();
  EXPECT_EQ(node.ServedCertificate().names.dns_names, Strings{"new.example.com"});
}

STORY(PendingCsr, ANewBootstrapTokenSupersedesOneThatItsForerunnerCouldNotGetApproved) {
  Node node("retokened");
  node.AutoApproveClient(false);
  node.Start();
  node.AwaitWait("CsrPending");
  WriteFile(node.bootstrap_kubeconfig(), ReadFile(Must(TheCluster().NewBootstrapKubeconfig())));
  node.AwaitServing();
  EXPECT_EQ(node.ClientCsrs().size(), 2U);
}

STORY(RefusedCsr, TheReasonShowsAndTheBackOffOutlastsARestartButNotAnAddressChange) {
  Node node("denied");
  node.UseInitialisedCloudNode();
  node.AutoApproveServing(false);
  node.Start();
  Fail(AwaitPendingCsr(node.name(), kServingSigner), "SignerBroken", "no key");
  node.AwaitWait("CsrFailed");
  Deny(AwaitPendingCsr(node.name(), kServingSigner), "Policy", "not on the list");
  EXPECT_TRUE(Contains(node.AwaitEvent("CsrDenied")["message"].str(), "not on the list"));
  node.Kill();
  node.Start();
  node.AwaitWait("CsrDenied");
  EXPECT_EQ(node.ServingCsrs().size(), 2U);
  node.AutoApproveServing(true);
  node.SetAddresses({node.address(), "other.example.com"});
  node.AwaitServing();
  EXPECT_EQ(node.ServingCsrs().size(), 3U);
}

void ExpectRefusalOf(const std::string& name,
                     const std::function<void(base::CertificateSpec&)>& spoil) {
  Node node(name);
  node.Join();
  const std::string good = node.ServedCertificate().der;
  node.AutoApproveServing(false);
  Mooring({"rotate", "serving", "--root-dir", node.root_dir(), "--timeout=1s"});
  Sign(AwaitPendingCsr(node.name(), kServingSigner), spoil);
  node.AwaitWait("IssuedCertificateUnusable");
  EXPECT_EQ(node.ServedCertificate().der, good);
  EXPECT_EQ(Leaf(node.serving_file()).der, good);
  EXPECT_EQ(node.ServingCsrs().size(), 2U);
  node.AutoApproveServing(true);
  node.Await("a good certificate", [&] { return node.ServedCertificate().der != good; });
}

STORY(UnusableCertificate, ForAnotherKey) {
  ExpectRefusalOf("wrong-key", [](base::CertificateSpec& spec) {
    spec.public_key = sim::KeyFromSeed("other")->public_key();
  });
}

STORY(UnusableCertificate, ForAnotherSubject) {
  ExpectRefusalOf("wrong-subject", [](base::CertificateSpec& spec) {
    spec.names.common_name = "system:node:other";
  });
}

STORY(UnusableCertificate, ThatHasExpired) {
  ExpectRefusalOf("born-dead", [](base::CertificateSpec& spec) {
    spec.not_after = absl::Now() - absl::Minutes(1);
  });
}

STORY(ShortCertificates, RotateOncePerLifetime) {
  Node node("mayfly");
  node.AutoApproveServing(false);
  node.Start();
  std::vector<absl::Time> signed_at;
  while (signed_at.size() < 4) {
    const Csr csr = AwaitPendingCsr(node.name(), kServingSigner);
    signed_at.push_back(absl::Now());
    Sign(csr,
         [](base::CertificateSpec& spec) { spec.not_after = absl::Now() + absl::Seconds(10); });
  }
  EXPECT_GT(signed_at.back() - signed_at.front(), absl::Seconds(15));
  node.Await("two pairs and the link", [&] { return CountFiles(node, "kubelet-server") == 3; });
}

STORY(DamagedStore, TheLastGoodPairIsUsedAndFailingThatItBootstraps) {
  Node node("damaged");
  node.Join();
  const std::string first = Leaf(node.client_file()).der;
  Rotate(node, "client");
  node.Await("the new pair on the disk", [&] {
    return Leaf(node.client_file()).der != first && CountFiles(node, "pending") == 0;
  });
  node.Stop();
  Must(base::RealFiles()->Write(node.client_file(), ReadFile(node.client_file()).substr(0, 300),
                                0600));
  node.Rejoin();
  node.Await("the repair", [&] { return Leaf(node.client_file()).der == first; });
  EXPECT_EQ(node.ClientCsrs().size(), 2U);
  EXPECT_EQ(CountFiles(node, ".damaged"), 1);

  node.Stop();
  for (const std::string& file : {node.client_file(), node.serving_file()})
    Must(base::RealFiles()->Write(file, "", 0600));
  node.Rejoin();
  node.AwaitServing();
  EXPECT_EQ(node.ClientCsrs().size(), 3U);
  node.Await("all three set aside", [&] { return CountFiles(node, ".damaged") == 3; });
}

STORY(FullDisk, ItRenewsFromMemoryAndStoresLater) {
  Node node("full");
  Must(base::RealFiles()->MakeDirectories(node.cert_dir(), 0755));
  ASSERT_EQ(mount("tmpfs", node.cert_dir().c_str(), "tmpfs", 0, "size=256k"), 0);
  node.Join();
  const std::string stored = Leaf(node.serving_file()).der;
  const std::string ballast = node.cert_dir() + "/ballast";
  ASSERT_TRUE(absl::IsResourceExhausted(
      base::RealFiles()->Write(ballast, std::string(1 << 20, 'x'), 0600)));
  Rotate(node, "serving");
  Rotate(node, "client");
  node.AwaitWait("CertificateNotStored");
  EXPECT_NE(node.ServedCertificate().der, stored);
  EXPECT_EQ(Leaf(node.serving_file()).der, stored);
  unlink(ballast.c_str());
  node.AwaitNoWaits();
  EXPECT_EQ(Leaf(node.serving_file()).der, node.ServedCertificate().der);
}

STORY(LostFiles, AnEmptiedDirectoryAndADeletedKubeconfigArePutBack) {
  for (const bool self_signed : {false, true}) {
    Node node(self_signed ? "swept-self-signed" : "swept");
    node.config["serverTLSBootstrap"] = self_signed ? "false" : "true";
    const std::string serving =
        self_signed ? node.cert_dir() + "/kubelet.crt" : node.serving_file();
    const auto all_stored = [&] {
      const base::Certificate served = node.ServedCertificate();
      return !served.names.ip_addresses.empty() && Leaf(serving).der == served.der &&
             Exists(node.client_file()) && Exists(node.kubeconfig()) &&
             Exists(node.cert_dir() + "/mooring-client-cas") && CountFiles(node, "pending") == 0;
    };
    node.Start();
    node.AwaitReady();
    node.Await("the files", all_stored);
    const std::string served = node.ServedCertificate().der;
    unlink(node.bootstrap_kubeconfig().c_str());
    unlink(node.kubeconfig().c_str());
    for (const std::string& name : ListDirectory(node.cert_dir()))
      unlink((node.cert_dir() + "/" + name).c_str());
    node.Await("the files again", all_stored);

    node.Kill();
    node.Rejoin();
    EXPECT_EQ(node.ServedCertificate().der, served);
    EXPECT_EQ(node.ClientCsrs().size(), 1U);
  }
}

STORY(HungFile, ABootstrapKubeconfigThatIsAPipeHoldsUpNothingElse) {
  Node node("piped");
  node.Join();
  node.Await("the kubeconfig", [&] { return Exists(node.kubeconfig()); });
  node.Stop();
  unlink(node.bootstrap_kubeconfig().c_str());
  ASSERT_EQ(mkfifo(node.bootstrap_kubeconfig().c_str(), 0600), 0);
  node.Rejoin();
  node.AwaitNoWaits();

  // With a writer that says nothing, reading the pipe never ends.
  const base::Descriptor writer(open(node.bootstrap_kubeconfig().c_str(), O_RDWR | O_CLOEXEC));
  node.AwaitWait("OperationOverdue");
  EXPECT_TRUE(Contains(node.Healthz().body, "reading " + node.bootstrap_kubeconfig()));
  Rotate(node, "client");
  EXPECT_EQ(node.Stop(), 0);
}

STORY(FastClock, CertificatesThatLookExpiredAreServedAndKeptAcrossARestart) {
  Node node("hasty");
  node.AutoApproveClient(false);
  node.AutoApproveServing(false);
  const Strings program = {DataPath("e2e/mooring_two_hours_fast")};
  node.Start(program);
  for (const char* signer : {kClientSigner, kServingSigner}) {
    Sign(AwaitPendingCsr(node.name(), signer),
         [](base::CertificateSpec& spec) { spec.not_after = absl::Now() + absl::Hours(1); });
  }
  node.AwaitServing();
  node.AwaitNoWaits();
  EXPECT_GT(node.Lease()["spec"]["renewTime"].str(), base::Rfc3339(absl::Now() + absl::Hours(1)));

  unlink(node.bootstrap_kubeconfig().c_str());
  node.Stop();
  node.Start(program);
  node.AwaitServing();
  node.AwaitNoWaits();
  EXPECT_EQ(node.ClientCsrs().size() + node.ServingCsrs().size(), 2U);
}

STORY(ExpiredClient, WithoutATokenItSaysSoAndPicksOneUp) {
  Node node("lapsed");
  Plant(node, Issue(node.user(), -absl::Hours(2), -absl::Hours(1)));
  const std::string bootstrap = ReadFile(node.bootstrap_kubeconfig());
  unlink(node.bootstrap_kubeconfig().c_str());
  node.Start();
  node.AwaitWait("ClientCertificateExpired");
  EXPECT_TRUE(Contains(node.Healthz().body, node.bootstrap_kubeconfig()));
  EXPECT_TRUE(Consistently(
      [&] { return Strings(absl::StrSplit(node.Healthz().body, "[!]waiting")).size() == 2; },
      kQuiet))
      << "the waits that follow from it are shown too: " << node.Healthz().body;
  WriteFile(node.bootstrap_kubeconfig(), bootstrap);
  node.AwaitServing();
}

STORY(ExpiredClient, WhileCutOffItBootstrapsAgainWithANewToken) {
  Relay relay;
  Node node("marooned", relay.url());
  node.AutoApproveClient(false);
  node.Start();
  const absl::Time end = absl::Now() + absl::Seconds(25);
  Sign(AwaitPendingCsr(node.name(), kClientSigner),
       [&](base::CertificateSpec& spec) { spec.not_after = end; });
  node.AwaitReady();
  relay.Down();
  Delete("/api/v1/namespaces/kube-system/secrets/bootstrap-token-" + node.token().substr(0, 6));
  node.Await("the expiry", [&] { return absl::Now() > end; });
  relay.Up();
  node.AwaitWait("CsrUnauthorized");
  node.AutoApproveClient(true);
  WriteFile(
      node.bootstrap_kubeconfig(),
      TheCluster().Kubeconfig({.token = Must(TheCluster().NewToken()), .server = relay.url()}));
  node.AwaitHeartbeat();
  node.Await("the new pair", [&] { return Leaf(node.client_file()).not_after > end; });
}

STORY(RejectedClient, ACertificateFromAFormerCaLeadsToOneBootstrap) {
  Node node("orphan");
  const cluster::Authority former = Must(cluster::Authority::Create("former"));
  Plant(node, Must(former.Issue({.common_name = node.user(), .organizations = {"system:nodes"}})));
  node.Join();
  EXPECT_EQ(node.ClientCsrs().size(), 1U);
}

STORY(RejectedClient, BeingForbiddenLeadsToNone) {
  Node node("forbidden");
  Plant(node, Must(TheCluster().authority().Issue({.common_name = node.user()})));
  node.Start();
  node.AwaitWait("NodeWatchRefused");
  EXPECT_TRUE(Consistently([&] { return node.ClientCsrs().empty(); }, 2 * kQuiet));
}

STORY(UnfitCredential, AnotherNodesIsNeverSent) {
  Node node("clone");
  Plant(node, Issue("system:node:original"));
  node.Join();
  EXPECT_TRUE(node.Logged("it is for system:node:original"));
  EXPECT_TRUE(Audit({.user = "system:node:original"}).empty());
}

STORY(UnfitCredential, OneThatIsNotYetValidStaysUntilANewOneWorks) {
  Node node("premature");
  node.AutoApproveClient(false);
  Plant(node, Issue(node.user(), absl::Hours(5)));
  const std::string planted = Leaf(node.client_file()).der;
  node.Start();
  const Csr csr = AwaitPendingCsr(node.name(), kClientSigner);
  EXPECT_EQ(Leaf(node.client_file()).der, planted);
  Approve(csr);
  node.AwaitServing();
  node.Await("the new pair", [&] { return Leaf(node.client_file()).der != planted; });
}

STORY(UnfitCredential, AStaleOneLosesToABetterOneAtHand) {
  Node node("stale");
  Plant(node, Issue(node.user(), -absl::Hours(2), -absl::Hours(1)));
  WriteFile(node.kubeconfig(),
            TheCluster().Kubeconfig(
                {.client_file = WriteFile(node.directory() + "/given.pem", Issue(node.user()))}));
  node.Join();
  EXPECT_TRUE(node.ClientCsrs().empty());
  EXPECT_TRUE(node.Logged("it expired at"));
}

STORY(Addresses, OneThatLeavesLeavesTheCertificateAndFlappingFilesFewCsrs) {
  Node node("flapping");
  node.UseInitialisedCloudNode();
  node.SetAddresses({node.address(), "192.0.2.1"});
  node.Join();
  node.SetAddresses({node.address()});
  node.Await("the smaller certificate", [&] {
    return node.ServedCertificate().names.ip_addresses == Strings{node.address()};
  });
  for (int i = 2; i < 42; ++i) node.SetAddresses({node.address(), absl::StrCat("192.0.2.", i)});
  node.Await("the last address", [&] {
    return std::ranges::count(node.ServedCertificate().names.ip_addresses, "192.0.2.41") == 1;
  });
  EXPECT_LE(node.ServingCsrs().size(), 8U);
}

STORY(Files, TheCaFileIsFollowedAndGarbageInItIgnored) {
  Relay relay;
  Node node("distrustful");
  const std::string ca = WriteFile(node.directory() + "/ca.crt",
                                   Must(cluster::Authority::Create("other")).certificate());
  WriteFile(node.bootstrap_kubeconfig(),
            TheCluster().Kubeconfig({.token = node.token(), .server = relay.url(), .ca_file = ca}));
  node.flags["client-ca-file"] = ca;
  node.Start();
  node.AwaitWait("ApiServerNotTrusted");
  WriteFile(ca, ReadFile(TheCluster().ca_file()));
  node.AwaitServing();
  WriteFile(ca, "garbage");
  node.AwaitLog("unusable CA file");
  relay.Cut();
  node.AwaitHeartbeat();
  EXPECT_TRUE(node.Secure("/healthz").ok());
}

STORY(Files, AnOperatorsServingPairIsFollowedAndGarbageInItIgnored) {
  Node node("operated");
  const auto issue = [&] {
    return Must(
        TheCluster().authority().Issue({.common_name = "mine", .ip_addresses = {node.address()}}));
  };
  const std::string file = WriteFile(node.directory() + "/serving.pem", issue());
  node.config["serverTLSBootstrap"] = "false";
  node.config["tlsCertFile"] = node.config["tlsPrivateKeyFile"] = file;
  node.Join();
  const std::string first = Leaf(file).der;
  WriteFile(file, "garbage");
  node.AwaitWait("ServingFilesUnusable");
  EXPECT_EQ(node.ServedCertificate().der, first);
  WriteFile(file, issue());
  node.Await("the new pair", [&] { return node.ServedCertificate().der == Leaf(file).der; });
}

STORY(SelfSigned, ItHasTheNodesAddressesIsRenewedAndNeverReplacesAnOperatorsPair) {
  Node node("solitary");
  node.config["serverTLSBootstrap"] = "false";
  node.Start();
  node.Await("the address", [&] {
    return node.ServedCertificate().names.ip_addresses == Strings{node.address()};
  });
  const base::Certificate first = node.ServedCertificate();
  EXPECT_TRUE(first.self_signed);
  Rotate(node, "serving");
  EXPECT_NE(node.ServedCertificate().der, first.der);
  EXPECT_TRUE(node.ServingCsrs().empty());
  node.Stop();

  const std::string expired = Issue("mine", -absl::Hours(2), -absl::Hours(1));
  for (const char* name : {"/kubelet.crt", "/kubelet.key"})
    WriteFile(node.cert_dir() + name, expired);
  node.Start();
  node.AwaitEvent("ServingFilesOutOfDate");
  EXPECT_EQ(ReadFile(node.cert_dir() + "/kubelet.crt"), expired);
}

STORY(ServingCondition, ItNamesTheReasonAndHoldsReadyOnlyOnRequest) {
  Node node("unserved");
  node.AutoApproveServing(false);
  node.Start();
  node.AwaitReady();
  node.Await("the reason", [&] {
    return node.Condition("ServingCertificateReady")["reason"].str() == "CsrPending";
  });
  EXPECT_TRUE(
      Contains(node.AwaitEvent("CsrPending")["message"].str(), "kubectl certificate approve"));
  node.Stop();
  node.flags["ready-requires-serving-cert"] = "true";
  node.Start();
  node.Await("NotReady", [&] { return !node.Ready(); });
  Sign(AwaitPendingCsr(node.name(), kServingSigner),
       [](base::CertificateSpec& spec) { spec.not_after = absl::Now() + absl::Seconds(15); });
  node.AwaitReady();
  node.Await("NotReady at the expiry", [&] {
    return absl::StrContains(node.Condition("Ready")["message"].str(), "has expired");
  });
}

// This follows the order of Kubernetes' "Manual Rotation of CA Certificates". It changes the whole
// cluster, so it comes last and is no story.
TEST(CaRotation, BothCertificatesMoveToTheNewCaAndAForeignSignerCausesNoLoop) {
  Node running("running");
  Node stopped("stopped");
  Node foreign("foreign");
  const cluster::Authority own_ca = Must(cluster::Authority::Create("the serving signer's own"));
  int foreign_issued = 0;
  const auto sign_for_foreign = [&] {
    for (const Csr& csr : foreign.ServingCsrs()) {
      if (!csr.pending()) continue;
      Answer(csr, Must(own_ca.Sign({.names = csr.request.names,
                                    .public_key = csr.request.public_key,
                                    .not_before = absl::Now() - absl::Minutes(5),
                                    .not_after = absl::Now() + absl::Hours(24),
                                    .server_auth = true})));
      ++foreign_issued;
    }
    return foreign_issued;
  };
  const auto await_foreign_certificate = [&](int number) {
    const std::string before = foreign.ServedCertificate().der;
    foreign.Await("its CSR", [&] { return sign_for_foreign() == number; });
    foreign.Await("its record of the new certificate", [&] {
      const std::string der = foreign.ServedCertificate().der;
      const std::string record = foreign.cert_dir() + "/mooring-server-cas";
      return der != before && Exists(record) &&
             absl::StrContains(ReadFile(record), absl::BytesToHexString(base::Sha256(der)));
    });
  };
  foreign.AutoApproveServing(false);
  foreign.Start();
  running.Join();
  stopped.Join();
  await_foreign_certificate(1);
  stopped.Await("its record", [&] { return Exists(stopped.cert_dir() + "/mooring-server-cas"); });
  stopped.Stop();
  unlink(running.bootstrap_kubeconfig().c_str());

  const cluster::Authority next = Must(cluster::Authority::Create("next"));
  Must(TheCluster().ReplaceAuthority(next,
                                     next.certificate() + TheCluster().authority().certificate()));
  running.Await("both new certificates", [&] {
    return Leaf(running.client_file()).issuer_common_name == "next" &&
           Leaf(running.serving_file()).issuer_common_name == "next";
  });
  await_foreign_certificate(2);

  Must(TheCluster().ReplaceAuthority(next, next.certificate()));
  stopped.Start();
  for (Node* node : {&running, &stopped}) {
    node->AwaitServing();
    EXPECT_EQ(node->ServedCertificate().issuer_common_name, "next");
    EXPECT_EQ(node->ServingCsrs().size(), 2U);
  }
  await_foreign_certificate(3);
  foreign.Stop();
  foreign.Rejoin();
  EXPECT_TRUE(Consistently([&] { return sign_for_foreign() == 3; }, kQuiet));
}

}  // namespace
}  // namespace mooring::e2e
