#include <functional>
#include <memory>

#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "base/pki/testing/seeded_keys.h"
#include "certmgr/rotation/rotator.h"
#include "certmgr/testing/pairs.h"
#include "gtest/gtest.h"
#include "kube/api/api.h"
#include "kube/testing/model_server.h"
#include "kube/testing/sim_network.h"

namespace mooring::certmgr {
namespace {

using absl::Seconds;
using enum Rotator::State;

class RotatorTest : public testing::Test {
 protected:
  RotatorTest() {
    client_->SetCluster({.servers = {"https://api.test"}});
    client_->SetCredential({.token = sim::kToken});
  }

  bool Reaches(Rotator::State state, absl::Duration limit = Seconds(1)) {
    return loop_.RunUntil([&] { return rotator_.state() == state; }, limit);
  }
  void WantCertificate() {
    rotator_.SetGoal({.names = NodeNames("n"), .requester = {client_.get()}});
  }

  // Waits for the one unanswered CSR, and gives it this condition. An approved one is signed too.
  void Answer(const std::string& type) {
    ASSERT_TRUE(Reaches(kAwaitingCsr, Seconds(20)));
    loop_.RunFor(Seconds(1));
    for (const std::string& name : server_.Names(kube::kCsrs)) {
      server_.Edit<api::Csr>(kube::kCsrs, name, [&](api::Csr& csr) {
        if (csr.status().conditions_size() > 0) return;
        csr.mutable_status()->add_conditions()->set_type(type);
        const auto request = base::ParseCertificateRequest(csr.spec().request()).value();
        csr.mutable_status()->set_certificate(
            base::SignCertificate({.names = request.names,
                                   .public_key = request.public_key,
                                   .not_before = loop_.Now(),
                                   .not_after = loop_.Now() + absl::Hours(10)},
                                  *ca_->key, &ca_->leaf())
                .value());
      });
    }
  }

  sim::SimLoop loop_;
  const std::shared_ptr<sim::SimDisk> disk_ = std::make_shared<sim::SimDisk>(loop_);
  base::Env env_{loop_, disk_, std::make_shared<sim::SeededKeys>(), {}};
  sim::ModelServer server_{loop_};
  sim::SimNetwork network_{loop_, server_};
  const std::unique_ptr<kube::Client> client_ = kube::Client::Create(env_, network_, "api");
  const std::shared_ptr<const base::KeyPair> ca_ = sim::TestPair{.key = "ca"}.Make();
  absl::Status verdict_;
  CertificateSlot slot_{env_};
  Rotator rotator_{env_,
                   slot_,
                   {.purpose = ClientPurpose(),
                    .directory = "/pki",
                    .part = "client",
                    .prove = [this](auto, auto done) {
                      return loop_.After(Seconds(1), [this, done] { done(verdict_); });
                    }}};
};

TEST_F(RotatorTest, TakesACertificateFromAKeyToTheSlotAndTheStore) {
  loop_.RunFor(Seconds(1));
  EXPECT_EQ(rotator_.state(), kLoading);
  rotator_.UseFound({}, false);
  EXPECT_EQ(rotator_.state(), kBlocked);
  WantCertificate();
  EXPECT_EQ(rotator_.state(), kPreparingKey);
  Answer("Approved");
  ASSERT_TRUE(Reaches(kProving));
  EXPECT_EQ(slot_.pair(), nullptr);
  ASSERT_TRUE(Reaches(kIdle));
  loop_.RunFor(Seconds(1));
  EXPECT_EQ(slot_.path(), "/pki/kubelet-client-current.pem");
  EXPECT_FALSE(disk_->Read("/pki/kubelet-client-pending.key").ok());

  ASSERT_TRUE(Reaches(kPreparingKey, absl::Hours(9)));
  EXPECT_GE(loop_.Now(), slot_.next_rotation().value());
}

TEST_F(RotatorTest, ADenialOrAFailedProofBacksOffAndThenUsesANewKey) {
  rotator_.UseFound({}, false);
  WantCertificate();
  Answer("Denied");
  ASSERT_TRUE(Reaches(kBackingOff));
  EXPECT_FALSE(Reaches(kPreparingKey, Seconds(14)));
  verdict_ = absl::UnauthenticatedError("no");
  Answer("Approved");
  ASSERT_TRUE(Reaches(kBackingOff, Seconds(2)));
  EXPECT_EQ(server_.Names(kube::kCsrs).size(), 2U);
  EXPECT_EQ(slot_.renew_errors(), 2U);
  rotator_.EndBackoff();
  EXPECT_EQ(rotator_.state(), kPreparingKey);
}

TEST_F(RotatorTest, WhatIsDeletedFromTheStoreIsPutBack) {
  rotator_.UseFound({}, false);
  WantCertificate();
  Answer("Approved");
  ASSERT_TRUE(Reaches(kIdle, Seconds(2)));
  rotator_.RotateNow();
  loop_.RunFor(Seconds(5));
  const std::string pending = disk_->Read(rotator_.store().pending_path()).value();
  for (int round = 0; round < 2; ++round) {
    const std::vector<std::string> names = disk_->List("/pki").value();
    for (const std::string& name : names) disk_->Erase("/pki/" + name);
    loop_.RunFor(Seconds(2));
    EXPECT_EQ(rotator_.store().Read().current.value().pair->leaf().der, slot_.pair()->leaf().der);
    EXPECT_EQ(disk_->Read(rotator_.store().pending_path()).value(), pending);
  }
}

}  // namespace
}  // namespace mooring::certmgr
