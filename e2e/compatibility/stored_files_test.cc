// Opens what a build of 0.1.0 stored. No test here reads the real clock, so they all go on passing
// after those certificates have expired.

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/env/env.h"
#include "base/event/testing/sim_loop.h"
#include "base/fs/memory_files.h"
#include "base/pki/keys.h"
#include "certmgr/csr/csr.h"
#include "certmgr/serving/self_signed.h"
#include "certmgr/store/pair_store.h"
#include "certmgr/store/pending.h"
#include "e2e/compatibility/release.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/config/kubeconfig.h"
#include "kubelet/control/reporters.h"
#include "mooring/approval.h"
#include "testdata/testdata.h"

namespace mooring::release {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

// The kubeconfig names files by the paths that they had when it was written.
const std::string kRoot = "/tmp/worker-1";
const std::string kCertDir = kRoot + "/pki";
constexpr char kCaFile[] = "/run/cluster-1AKhaa/ca.crt";

absl::Time At(const std::string& text) {
  absl::Time time;
  EXPECT_TRUE(absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) << text;
  return time;
}

base::Names ClientNames() { return {"system:node:worker-1", {"system:nodes"}}; }

base::Names ServingNames() {
  return {"system:node:worker-1", {"system:nodes"}, {"worker-1"}, {"10.99.1.2"}};
}

class StoredFiles : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(InstallStoredFiles("worker-1", *files_, kRoot), absl::OkStatus());
    ASSERT_EQ(InstallStoredFiles("worker-2", *files_, "/worker-2"), absl::OkStatus());
  }

  certmgr::Pending ReadPending(absl::string_view prefix) {
    const certmgr::PairStore store(files_, kCertDir, prefix);
    return certmgr::ParsePending(files_->Read(store.pending_path()).value()).value();
  }

  const std::shared_ptr<base::MemoryFiles> files_ = std::make_shared<base::MemoryFiles>();
};

TEST_F(StoredFiles, BothPairsLoadThroughTheirLinksWithThePreviousOnesBesideThem) {
  for (const auto& [prefix, names] : {std::pair(certmgr::kClientPrefix, ClientNames()),
                                      std::pair(certmgr::kServingPrefix, ServingNames())}) {
    SCOPED_TRACE(prefix);
    const auto contents = certmgr::PairStore(files_, kCertDir, prefix).Read();
    EXPECT_THAT(contents.problems, IsEmpty());
    ASSERT_TRUE(contents.current.has_value());
    const base::Certificate& leaf = contents.current->pair->leaf();
    EXPECT_EQ(leaf.names, names);
    EXPECT_EQ(leaf.not_before, At("2026-12-29T02:32:44Z"));
    EXPECT_EQ(leaf.not_after, At("2027-12-29T02:32:44Z"));
    EXPECT_EQ(leaf.client_auth, prefix == certmgr::kClientPrefix);
    EXPECT_EQ(leaf.public_key, contents.current->pair->key->public_key());
    ASSERT_EQ(contents.others.size(), 1U);
    EXPECT_EQ(contents.others[0].pair->leaf().not_after, At("2027-12-29T02:32:33Z"));
  }
}

TEST_F(StoredFiles, APendingKeyLeadsToTheCsrThatTheReleaseFiled) {
  const certmgr::Pending pending = ReadPending(certmgr::kClientPrefix);
  EXPECT_EQ(pending.failures, 0);
  EXPECT_FALSE(pending.refusal.has_value());
  EXPECT_EQ((certmgr::CsrTemplate{certmgr::ClientPurpose(), ClientNames(), pending.key}.Name()),
            "kubelet-client-c0b7cad3c27c07cd5cb77bd7");
}

TEST_F(StoredFiles, ARefusalKeepsItsCsrTimeAndMessage) {
  const certmgr::Pending pending = ReadPending(certmgr::kServingPrefix);
  EXPECT_EQ(pending.failures, 1);
  ASSERT_TRUE(pending.refusal.has_value());
  EXPECT_EQ(pending.refusal->kind, certmgr::Refusal::Kind::kDenied);
  EXPECT_EQ(pending.refusal->time, At("2026-12-29T02:38:07.009909593Z"));
  EXPECT_EQ(pending.refusal->message, "NotInInventory: ask \"ops\"\nfirst");
  EXPECT_EQ(pending.refusal->csr, "kubelet-server-3cdef9fe7801f07a37da02c1");
  EXPECT_EQ((certmgr::CsrTemplate{certmgr::ServingPurpose(), ServingNames(), pending.key}.Name()),
            pending.refusal->csr);
}

TEST_F(StoredFiles, TheSelfSignedPairIsRecognisedAsOurs) {
  const auto stored =
      certmgr::ReadPair(*files_, base::JoinPath("/worker-2/pki", certmgr::kLocalCertificateName),
                        base::JoinPath("/worker-2/pki", certmgr::kLocalKeyName));
  ASSERT_EQ(stored.status(), absl::OkStatus());
  const base::Certificate& leaf = stored->pair->leaf();
  EXPECT_TRUE(certmgr::IsGenerated(leaf));
  EXPECT_EQ(leaf.names,
            (base::Names{"worker-2", {"mooring:self-signed"}, {"worker-2"}, {"10.99.1.1"}}));
  EXPECT_EQ(leaf.not_after, At("2027-12-29T02:37:34Z"));
}

TEST_F(StoredFiles, TheKubeconfigLeadsToTheCurrentClientPair) {
  // The CA file is the operator's, so any certificate will do.
  ASSERT_TRUE(files_->Put(kCaFile, files_->Read("/worker-2/pki/kubelet.crt").value()).ok());
  const auto config = kube::LoadKubeconfig(*files_, kRoot + "/kubeconfig");
  ASSERT_EQ(config.status(), absl::OkStatus());
  EXPECT_THAT(config->cluster.servers, ElementsAre("https://127.0.0.1:20000"));
  EXPECT_EQ(config->cluster.ca_file, kCaFile);
  const auto credential = kube::LoadCredential(*files_, config->user);
  ASSERT_TRUE(credential.ok() && credential->pair != nullptr) << credential.status();
  EXPECT_EQ(credential->pair->leaf().names, ClientNames());
  EXPECT_EQ(credential->pair->leaf().not_after, At("2027-12-29T02:32:44Z"));
}

TEST_F(StoredFiles, ALiveReporterKeepsItsFactsAndASilentOneStaysSilent) {
  sim::SimLoop loop;
  base::Env env(loop, files_, base::RandomKeys(), {});
  std::map<std::string, Facts> facts;
  const kubelet::control::Reporters reporters(
      env, kRoot + "/mooring",
      [&](const std::string& source, Facts latest) { facts[source] = std::move(latest); });
  loop.RunReady();
  const Facts gpu{.capacity = {{"example.com/gpu", "2"}},
                  .conditions = {{"GpuHot", "False", "Measured", "61 C"}}};
  EXPECT_EQ(facts["reporter/gpu"], gpu);
  EXPECT_THAT(facts["reporter/disk"].conditions,
              ElementsAre(testing::FieldsAre("DiskSlow", "Unknown", "ReporterSilent", testing::_)));

  loop.RunFor(absl::Seconds(3599));
  EXPECT_EQ(facts["reporter/gpu"], gpu);
  loop.RunFor(absl::Seconds(2));
  EXPECT_EQ(facts["reporter/gpu"].not_ready.size(), 1U);
}

TEST_F(StoredFiles, TheInventoryApprovesTheSameRequestByTheSameRules) {
  const auto inventory = [] {
    return approver::ParseInventory(testdata::Read("0.1.0/stored/inventory.yaml"), "inventory")
        .value();
  };
  const approver::Cluster cluster{.nodes = inventory(), .inventory = inventory()};
  ASSERT_THAT(cluster.inventory.Names(), ElementsAre("worker-1", "worker-2"));
  EXPECT_THAT(cluster.inventory.Find("worker-2")->addresses,
              ElementsAre("10.0.0.6", "fd00::6", "worker-2.example.com"));

  const auto key = ReadPending(certmgr::kServingPrefix).key;
  const approver::Verdict verdict =
      approver::Policy::Create({.use_inventory = true})
          .value()
          .Judge({.signer_name = std::string(approver::kServingSigner),
                  .username = "system:node:worker-1",
                  .groups = {"system:nodes"},
                  .usages = {"digital signature", "server auth"},
                  .pem = base::MakeCertificateRequest(ServingNames(), *key).value()},
                 cluster);
  EXPECT_EQ(verdict.decision, approver::Decision::kApprove) << verdict.message;
  for (const Row& rule : List("approver_rules.txt")) {
    EXPECT_THAT(verdict.results, Contains(Field(&approver::RuleResult::rule, rule[0])));
  }
}

}  // namespace
}  // namespace mooring::release
