// A node whose keys are in a token, in virtual time.

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "certmgr/machine/evidence.h"
#include "certmgr/machine/machine_key.h"
#include "e2e/sim/world.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::sim {
namespace {

using absl::Hours;
using absl::Minutes;
using absl::Seconds;

class TokenNode : public testing::TestWithParam<int> {
 protected:
  TokenNode() { world.options.key_store.clear(); }

  void Start() {
    world.Start();
    ASSERT_EQ(world.Heal(Seconds(20)), "");
    loop.RunFor(Seconds(5));
  }
  void Restart(const std::string& key_store) {
    world.Crash();
    world.options.key_store = key_store;
    Start();
  }

  // How many files in the certificate directory have this text in their name or content.
  int FilesWith(const std::string& text) {
    const std::vector<std::string> names =
        world.disk->contents().List(world.options.cert_dir).value();
    return static_cast<int>(std::ranges::count_if(names, [&](const std::string& name) {
      const auto content = world.disk->contents().Read(world.options.cert_dir + "/" + name);
      return absl::StrContains(name + content.value_or(""), text);
    }));
  }
  size_t Csrs() const { return world.server.Names(kube::kCsrs).size(); }
  std::string Client() { return world.member()->client_keeper().slot().pair()->leaf().der; }
  void RotateBoth() {
    world.member()->client_keeper().Rotate().IgnoreError();
    world.member()->serving_keeper()->Rotate().IgnoreError();
  }

  void Enroll() {
    const auto ring = std::make_shared<base::KeyRing>(world.disk, base::RandomKeys(),
                                                      base::KeyStoreConfig{.custom = world.token});
    const certmgr::MachineFiles paths(
        certmgr::MachineFiles::DirectoryUnder(world.options.root_dir));
    world.disk->Put(paths.key, ring->Generate("custom", paths.directory).value()->StoredForm());
  }
  // The evidence of each client CSR, which must be for that CSR and dated by the server's clock.
  std::vector<std::string> EvidenceKeys() {
    std::vector<std::string> keys;
    for (const std::string& name : world.server.Names(kube::kCsrs)) {
      const api::Csr csr = world.server.Find<api::Csr>(kube::kCsrs, name).value_or(api::Csr());
      const auto evidence = certmgr::Evidence::Of(csr);
      if (!evidence.ok()) continue;
      EXPECT_TRUE(absl::StartsWith(name, "kubelet-client") && evidence->Covers(csr)) << name;
      EXPECT_LT(absl::AbsDuration(loop.TrueNow() - evidence->time), Minutes(4));
      keys.push_back(evidence->public_key);
    }
    return keys;
  }

  World world{static_cast<uint64_t>(GetParam())};
  SimLoop& loop = world.loop;
};
INSTANTIATE_TEST_SUITE_P(Seeds, TokenNode, testing::Range(1, 3));

TEST_P(TokenNode, AnAbsentTokenIsAWaitThatCostsNothing) {
  Start();
  world.Crash();
  world.token->absent = true;
  world.Start();
  loop.RunFor(Hours(2));
  EXPECT_TRUE(world.Waiting("KeyStoreUnavailable"));
  world.token->absent = false;
  EXPECT_EQ(world.Heal(Seconds(15)), "");
  EXPECT_EQ(Csrs(), 2);
  EXPECT_EQ(FilesWith(".damaged-"), 0);
}

TEST_P(TokenNode, AClearedTokenLeadsToNewKeys) {
  Start();
  world.Crash();
  world.token->Clear();
  Start();
  EXPECT_EQ(Csrs(), 4);
}

TEST_P(TokenNode, ATokenThatIsClearedUnderAnOpenConnectionNeedsNoBootstrap) {
  Start();
  world.network.token_valid = false;
  const std::string before = Client();
  world.token->Clear();
  EXPECT_EQ(world.Heal(Seconds(15)), "");
  EXPECT_NE(Client(), before);
}

TEST_P(TokenNode, TwoHundredRotationsWithPowerCutsLeaveNoMoreKeysThanTwo) {
  Start();
  for (int i = 0; i <= 100; ++i) {
    const bool cut = i % 2 == 1;
    // From the step at which the power fails, the process reaches neither its disk nor its token.
    if (cut)
      world.disk->HaltAfter(static_cast<int>(loop.Below(50)),
                            [this] { world.token->absent = true; });
    RotateBoth();
    loop.RunFor(Seconds(2));
    if (cut) {
      world.Crash();
      world.token->absent = false;
      world.disk->PowerCut(SimDisk::Loss::kRandom);
      Start();
    }
    // A rotation that was cut short keeps its pending key for the next one.
    ASSERT_LE(world.token->size(), cut ? 6 : 4) << "after round " << i;
  }
  EXPECT_EQ(FilesWith(".pem.tmp"), 0);
  EXPECT_EQ(FilesWith("PRIVATE KEY"), 0);
}

TEST_P(TokenNode, ChangingTheStoreMovesBothKeysWithoutABootstrap) {
  Restart("file");
  world.network.token_valid = false;
  Restart("");
  EXPECT_EQ(FilesWith("PRIVATE KEY"), 0);
  EXPECT_EQ(world.token->size(), 2);
  Restart("file");
  EXPECT_EQ(world.token->size(), 0);
  EXPECT_EQ(Csrs(), 6);
}

TEST_P(TokenNode, AStoreThatIsNoLongerNamedIsAwaitedForOnlyAMinute) {
  Start();
  world.Crash();
  world.token->absent = true;
  world.options.key_store = "file";
  world.Start();
  loop.RunFor(Seconds(50));
  EXPECT_EQ(Csrs(), 2);
  EXPECT_EQ(world.Heal(Seconds(30)), "");
}

TEST_P(TokenNode, EvidenceIsDatedByTheServerAfterALongOutageWithAWrongClock) {
  Enroll();
  loop.StepWall(-Hours(5));
  world.network.faults.refusing = true;
  world.Start();
  loop.RunFor(Hours(1));
  world.network.faults = {};
  Start();
  EXPECT_THAT(EvidenceKeys(), testing::SizeIs(1));
}

TEST_P(TokenNode, EnrollingWhileACsrIsPendingBringsOneWithEvidence) {
  world.controllers.approver = Controllers::Approver::kAbsent;
  world.Start();
  loop.RunFor(Seconds(10));
  EXPECT_THAT(EvidenceKeys(), testing::IsEmpty());
  Enroll();
  loop.RunFor(Seconds(10));
  const std::vector<std::string> keys = EvidenceKeys();
  ASSERT_THAT(keys, testing::SizeIs(1));
  EXPECT_THAT(world.Waits().at(0).remedy,
              testing::HasSubstr(certmgr::MachineLine(kNodeName, keys[0])));
  world.Crash();
  world.Start();
  loop.RunFor(Seconds(10));
  EXPECT_EQ(Csrs(), 2);
}

TEST_P(TokenNode, ALostMachineKeyIsReplacedOnce) {
  Enroll();
  Start();
  world.Crash();
  world.token->Clear();
  Start();
  RotateBoth();
  loop.RunFor(Seconds(5));
  const std::vector<std::string> keys = EvidenceKeys();
  EXPECT_THAT(keys, testing::SizeIs(3));
  EXPECT_EQ(std::set(keys.begin(), keys.end()).size(), 2);
}

}  // namespace
}  // namespace mooring::sim
