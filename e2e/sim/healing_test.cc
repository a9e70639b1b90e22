// How soon each fault heals. Time is virtual, so the bounds are exact and cost nothing to wait for.

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "base/pki/testing/seeded_keys.h"
#include "certmgr/store/pair_store.h"
#include "e2e/sim/invariants.h"
#include "e2e/sim/observer.h"
#include "e2e/sim/world.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::sim {
namespace {

using absl::Hours;
using absl::Minutes;
using absl::Seconds;

class Healing : public testing::TestWithParam<int> {
 protected:
  void Join() {
    world.Start();
    ASSERT_EQ(world.Heal(Seconds(5)), "");
    loop.RunFor(loop.Between(Seconds(1), Seconds(30)));
    invariants.CheckSettled();
    observer.Pause();
  }
  void TearDown() override { EXPECT_THAT(invariants.violations(), testing::IsEmpty()); }

  size_t Csrs() const { return world.server.Names(kube::kCsrs).size(); }
  std::string Serving() { return world.member()->serving_keeper()->slot().pair()->leaf().der; }
  bool HeartbeatWithin(absl::Duration limit) {
    loop.RunFor(absl::Milliseconds(50));  // Past any that was on its way.
    const auto before = world.controllers.last_heartbeat();
    return loop.RunUntil([&] { return world.controllers.last_heartbeat() != before; }, limit);
  }

  World world{static_cast<uint64_t>(GetParam())};
  SimLoop& loop = world.loop;
  Invariants invariants{world};
  Observer observer{world, [this](const std::string& what) { invariants.Violate(what); }};
};
INSTANTIATE_TEST_SUITE_P(Seeds, Healing, testing::Range(1, 4));

TEST_P(Healing, AnOutageWithinTenSeconds) {
  Join();
  world.network.faults.refusing = true;
  world.network.Cut();
  loop.RunFor(Hours(1));
  EXPECT_TRUE(world.Waiting("ApiServerUnreachable"));
  world.network.faults = {};
  EXPECT_EQ(world.Heal(Seconds(10)), "");
}

TEST_P(Healing, AFirstJoinWithinTenSecondsOfTheServer) {
  world.network.faults.refusing = true;
  world.Start();
  loop.RunFor(Minutes(10));
  world.network.faults = {};
  EXPECT_EQ(world.Heal(Seconds(10)), "");
}

TEST_P(Healing, APartitionWithinFifteenSeconds) {
  Join();
  world.network.faults.silent = true;
  world.network.Stall();
  loop.RunFor(Minutes(10));
  world.network.faults = {};
  EXPECT_EQ(world.Heal(Seconds(15)), "");
}

TEST_P(Healing, AStalledConnectionWithinTwentyFiveSeconds) {
  Join();
  world.network.Stall();
  EXPECT_TRUE(HeartbeatWithin(Seconds(25)));
}

TEST_P(Healing, ACertificateThatExpiredWhileOffOrARejectedOneWithinFifteenSeconds) {
  Join();
  world.Crash();
  loop.Suspend(Hours(100));
  world.Start();
  EXPECT_EQ(world.Heal(Seconds(15)), "");

  world.ReplaceCa();
  int status = 0;
  const base::Handle answers =
      world.network.Subscribe([&](const SimNetwork::Arrival& arrival) { status = arrival.status; });
  ASSERT_TRUE(loop.RunUntil([&] { return status == 401; }, Seconds(11)));
  EXPECT_EQ(world.Heal(Seconds(15)), "");
}

TEST_P(Healing, OneUnauthorizedOrAnyForbiddenStartsNoBootstrap) {
  Join();
  world.network.faults.error = 401;
  const base::Handle once = world.network.Subscribe([&](const auto&) {
    if (world.network.faults.error == 401) world.network.faults = {};
  });
  loop.RunFor(Minutes(5));
  world.network.faults.error = 403;
  loop.RunFor(Minutes(5));
  world.network.faults = {};
  EXPECT_EQ(world.Heal(Seconds(15)), "");
  EXPECT_EQ(Csrs(), 2U);
}

TEST_P(Healing, ADeletedNodeWithinFifteenSeconds) {
  Join();
  world.server.Erase(kube::kNodes, kNodeName);
  EXPECT_EQ(world.Heal(Seconds(15)), "");
}

TEST_P(Healing, ADeletedCsiNodeEvenIfTheStatusNeverRests) {
  Join();
  world.server.Erase(kube::kCsiNodes, kNodeName);
  for (int minute = 0; minute < 8; ++minute) {
    ++world.host->cpus;
    loop.RunFor(Minutes(1));
  }
  EXPECT_EQ(world.server.Names(kube::kCsiNodes).size(), 1U);
}

bool IsHeartbeat(const kube::WireRequest& request) {
  return request.method == "PATCH" && absl::StartsWith(request.target, kube::kLeases.path);
}

TEST_P(Healing, RetryAfterIsHonoured) {
  Join();
  std::vector<base::MonoTime> tries;
  const base::Handle counter = world.network.Subscribe([&](const SimNetwork::Arrival& arrival) {
    if (IsHeartbeat(arrival.request)) tries.push_back(loop.Mono());
  });
  world.network.faults.error = 429;
  ASSERT_TRUE(loop.RunUntil([&] { return tries.size() == 5; }, Seconds(20)));
  EXPECT_GT(tries.back() - tries.front(), Seconds(4));
}

TEST_P(Healing, TwoRejectedCredentialsDoNotTakeTurns) {
  Join();
  world.Crash();
  const auto key = sim::KeyFromSeed("inline");
  const std::string pem =
      world.controllers.Issue({.common_name = "system:node:sim"}, key->public_key()) +
      key->StoredForm();
  world.disk->Put("/inline.pem", pem);
  world.disk->Put(world.options.kubeconfig,
                  kube::FormatKubeconfig({.servers = {"https://api.test"}}, "/inline.pem"));
  world.disk->Erase(world.options.bootstrap_kubeconfig);
  world.ReplaceCa();
  world.Start();
  loop.RunFor(Minutes(1));
  const auto settled = world.member()->client_keeper().slot().pair();
  EXPECT_FALSE(loop.RunUntil(
      [&] { return world.member()->client_keeper().slot().pair() != settled; }, Minutes(5)));
  EXPECT_TRUE(world.Waiting("ClientCredentialRejected"));
}

TEST_P(Healing, AProofThatGetsNoVerdictEndsAndTheRotationGoesOn) {
  Join();
  const auto before = world.member()->client_keeper().slot().pair();
  world.network.faults.refusing = true;  // The open connection still works.
  ASSERT_TRUE(world.member()->client_keeper().Rotate().ok());
  ASSERT_TRUE(
      loop.RunUntil([&] { return world.Waiting("IssuedCertificateUnusable"); }, Minutes(11)));
  world.network.faults = {};
  EXPECT_EQ(world.Heal(Seconds(20)), "");
  EXPECT_NE(world.member()->client_keeper().slot().pair(), before);
}

TEST_P(Healing, AProofStaysOnTheBootstrapServerWhileTheOldKubeconfigChanges) {
  Join();
  world.Crash();
  loop.RunFor(Hours(48));  // Both certificates expire.
  const std::string old = kube::FormatKubeconfig({.servers = {"https://old.test"}},
                                                 world.CurrentFile("kubelet-client"));
  world.disk->Put(world.options.kubeconfig, old);
  world.network.faults = {.gone_host = "old.test", .round_trip = Seconds(2)};
  const auto heartbeat = world.controllers.last_heartbeat();
  world.Start();
  const auto proved = [&] { return world.member()->client_keeper().slot().usable(); };
  for (int edits = 0; edits < 100 && !loop.RunUntil(proved, absl::Milliseconds(300)); ++edits) {
    world.disk->Put(world.options.kubeconfig, old + "# " + std::to_string(edits) + "\n");
  }
  ASSERT_TRUE(proved());
  EXPECT_TRUE(
      loop.RunUntil([&] { return world.controllers.last_heartbeat() != heartbeat; }, Seconds(30)));
}

TEST_P(Healing, AFileThatTheNextStartNeedsIsNamedWhileItDoesNotLoad) {
  Join();
  for (const std::string& path : {world.options.kubeconfig, std::string(World::kCaFile)}) {
    const std::string good = world.disk->contents().Read(path).value();
    world.disk->Put(path, "clusters: [");
    ASSERT_TRUE(loop.RunUntil([&] { return world.Waiting("KubeconfigUnusable"); }, Seconds(15)));
    EXPECT_THAT(world.Heal(Minutes(1)), testing::HasSubstr(path));
    EXPECT_EQ(world.FirstFailure(), "");
    EXPECT_EQ(world.disk->contents().Read(path).value(), "clusters: [");
    world.disk->Put(path, good);
    EXPECT_EQ(world.Heal(Seconds(10)), "");
  }
}

TEST_P(Healing, PairsThatAreLostWhileTheDiskFailsArePutBack) {
  Join();
  invariants.ExcuseLostPairs();
  world.disk->set_failing(true);
  world.disk->Erase(world.CurrentFile(certmgr::kServingPrefix));
  loop.RunFor(Seconds(20));
  world.disk->set_failing(false);
  EXPECT_TRUE(loop.RunUntil([&] { return world.Loads(certmgr::kServingPrefix); }, Seconds(10)));
}

TEST_P(Healing, AServerThatClosesEachConnectionAfterA401IsNotHammered) {
  Join();
  int requests = 0;
  const base::Handle counter = world.network.Subscribe([&](const auto&) { ++requests; });
  world.network.faults = {.error = 401, .http1 = true};
  world.network.Cut();
  loop.RunFor(Minutes(2));
  EXPECT_LT(requests, 300);
}

TEST_P(Healing, AWatchThatStallsOverHttp1WithinFortySeconds) {
  world.network.faults.http1 = true;
  world.controllers.approver = Controllers::Approver::kAbsent;
  world.Start();
  loop.RunFor(Minutes(1));
  world.network.Stall();
  world.controllers.approver = Controllers::Approver::kPrompt;
  EXPECT_EQ(world.Heal(Seconds(40)), "");
}

TEST_P(Healing, ACertificateThatArrivesAfterItsCaHasLeftIsRenewed) {
  Join();
  world.network.faults.watch_lag = Seconds(5);
  const size_t before = Csrs();
  ASSERT_TRUE(world.member()->serving_keeper()->Rotate().ok());
  const auto all_signed = [&] {
    return Csrs() > before &&
           std::ranges::all_of(world.server.Names(kube::kCsrs), [&](const auto& name) {
             return !world.server.Find<api::Csr>(kube::kCsrs, name)->status().certificate().empty();
           });
  };
  ASSERT_TRUE(loop.RunUntil(all_signed, Seconds(3)));
  world.ReplaceCa();  // In the same second, so that the dates reveal nothing.
  world.network.faults = {};
  loop.RunFor(Seconds(30));
  EXPECT_EQ(world.Heal(Seconds(15)), "");
}

TEST_P(Healing, AHeartbeatThatStaysMissingBetweenTwoCausesIsNamed) {
  Join();
  world.network.faults.refusing = true;
  world.network.Cut();
  world.server.Erase(kube::kNodes, kNodeName);
  loop.RunFor(Minutes(1));
  EXPECT_FALSE(world.Waiting("Recovering"));
  world.network.faults = {.hung_path = "/leases", .hung_method = "POST"};
  ASSERT_TRUE(loop.RunUntil([&] { return world.node().has_value(); }, Seconds(15)));
  // Which of them it is depends on whether the node has seen its Node go.
  EXPECT_TRUE(loop.RunUntil(
      [&] { return world.Waiting("Recovering") || world.Waiting("LeaseNotRenewed"); }, Seconds(8)));
  world.network.faults = {};
  EXPECT_EQ(world.Heal(Minutes(1)), "");
}

TEST_P(Healing, ACloudProviderThatStaysAwayIsNamedDespiteAValidCertificate) {
  world.options.external_cloud_provider = true;
  world.SetAddress("192.0.2.10");
  Join();
  world.controllers.cloud_running = false;
  world.server.Erase(kube::kNodes, kNodeName);
  EXPECT_TRUE(loop.RunUntil([&] { return world.Waiting("WaitingForCloudProvider"); }, Seconds(30)));
  world.controllers.cloud_running = true;
  EXPECT_EQ(world.Heal(Seconds(15)), "");
}

TEST_P(Healing, AWatchThatTrailsTheNodesOwnWriteIsNamed) {
  Join();
  world.network.faults.watch_lag = Minutes(1);
  world.SetAddress("192.0.2.11");
  EXPECT_TRUE(loop.RunUntil([&] { return world.Waiting("WatchNotCurrent"); }, Seconds(55)));
  world.network.faults = {};
  EXPECT_EQ(world.Heal(Seconds(45)), "");
}

TEST_P(Healing, ADamagedPendingKeyIsPutBack) {
  Join();
  world.controllers.approver = Controllers::Approver::kAbsent;
  ASSERT_TRUE(world.member()->client_keeper().Rotate().ok());
  loop.RunFor(Seconds(5));
  const std::string path =
      certmgr::PairStore(world.disk, world.options.cert_dir, certmgr::kClientPrefix).pending_path();
  const std::string key = world.disk->contents().Read(path).value();
  world.disk->Put(path, "garbage");
  loop.RunFor(Seconds(5));
  EXPECT_EQ(world.disk->contents().Read(path).value(), key);
}

TEST_P(Healing, RotationFallsBetweenSeventyAndNinetyPercentOfLife) {
  world.controllers.lifetime = Hours(5);
  Join();
  const base::Certificate first = world.member()->serving_keeper()->slot().pair()->leaf();
  ASSERT_TRUE(loop.RunUntil([&] { return Serving() != first.der; }, Hours(5)));
  const double used =
      absl::FDivDuration(loop.Now() - first.not_before, first.not_after - first.not_before);
  EXPECT_GE(used, 0.7);
  EXPECT_LE(used, 0.901);
}

TEST_P(Healing, RotationFollowsTheWallClockThroughASuspendWithinAMinute) {
  Join();
  const std::string before = Serving();
  loop.Suspend(Hours(23));
  EXPECT_TRUE(loop.RunUntil([&] { return Serving() != before; }, Minutes(1)));
}

TEST_P(Healing, AClockThatWasAheadAtTheIssueHidesNoExpiryOnceItIsSetRight) {
  const absl::Duration error = Hours(100);
  loop.StepWall(error);
  Join();
  loop.StepWall(-error);
  // As long as the error, the wall clock seems not to have moved.
  loop.Suspend(GetParam() == 1 ? error : Hours(30));
  loop.RunFor(Minutes(1));
  EXPECT_EQ(world.Heal(Seconds(15)), "");
}

TEST_P(Healing, HeartbeatsIgnoreTheWallClock) {
  Join();
  for (const absl::Duration step : {-Hours(5), Hours(10)}) {
    loop.StepWall(step);
    EXPECT_TRUE(HeartbeatWithin(Seconds(11)));
  }
}

TEST_P(Healing, AClockThatStaysWrongCausesNoLoopOfCsrs) {
  loop.StepWall(GetParam() % 2 == 0 ? Hours(20000) : -Hours(20000));
  world.Start();
  loop.RunFor(Hours(2));
  EXPECT_EQ(world.FirstFailure(), "");
  EXPECT_LE(Csrs(), 4U);
}

TEST_P(Healing, AFastClockLeavesThePortServingThroughRotationsAndARestart) {
  world.controllers.lifetime = Hours(1);
  loop.StepWall(Hours(2));
  Join();
  EXPECT_FALSE(loop.RunUntil([&] { return !world.FirstFailure().empty(); }, Minutes(65)));
  EXPECT_EQ(Csrs(), 4U);
  world.Crash();
  world.disk->Erase(world.options.bootstrap_kubeconfig);
  world.Start();
  EXPECT_EQ(world.Heal(Seconds(5)), "");
  EXPECT_EQ(Csrs(), 4U);
}

TEST_P(Healing, AReplacedCaWithinThirtySecondsWhetherOrNotTheNodeWasRunning) {
  Join();
  for (const bool running : {true, false}) {
    if (!running) world.Crash();
    world.ReplaceCa();
    world.Start();
    EXPECT_EQ(world.Heal(Seconds(30)), "");
    loop.RunFor(Minutes(1));
  }
}

TEST_P(Healing, AStoreThatChangedAndCannotBeReadIsNamed) {
  Join();
  world.disk->Erase(world.CurrentFile(certmgr::kClientPrefix));
  world.disk->set_failing(true);
  loop.RunFor(Seconds(3));
  EXPECT_TRUE(world.Waiting("CertificateNotStored"));
  world.disk->set_failing(false);
  EXPECT_EQ(world.Heal(Seconds(7)), "");
}

TEST_P(Healing, TwoReplacedCasAroundTheSigningOfACsrThatIsResumed) {
  Join();
  world.controllers.approver = Controllers::Approver::kAbsent;
  ASSERT_TRUE(world.member()->serving_keeper()->Rotate().ok());
  loop.RunFor(Seconds(5));
  world.Crash();
  world.disk->Erase(world.options.cert_dir + "/mooring-server-cas");
  for (int i = 0; i < 2; ++i) {
    world.ReplaceCa();
    world.controllers.approver = Controllers::Approver::kPrompt;
    loop.RunFor(Minutes(1));
  }
  world.Start();
  EXPECT_EQ(world.Heal(Seconds(30)), "");
}

TEST_P(Healing, AnEtcdRestoreThatBreaksNoWatchWithinThirtySeconds) {
  Join();
  const ModelServer::Snapshot snapshot = world.server.TakeSnapshot();
  loop.RunFor(Hours(1));
  world.server.Restore(snapshot);
  world.server.Edit<api::Node>(kube::kNodes, kNodeName, [](api::Node& node) {
    node.mutable_spec()->set_unschedulable(true);
  });
  EXPECT_TRUE(loop.RunUntil(
      [&] {
        const api::Node* seen = world.member()->informer().node();
        return seen != nullptr && seen->spec().unschedulable();
      },
      Seconds(30)));
}

TEST_P(Healing, HungRequestsAreNamedAndHealWhenTheyAreAnswered) {
  const struct {
    const char* path;
    const char* reason;
  } kCases[] = {{"/leases", "LeaseNotRenewed"},
                {"/status", "StatusNotReported"},
                {"/certificatesigningrequests", "CsrNotFiled"}};
  Join();
  for (const auto& [path, reason] : kCases) {
    world.network.faults.hung_path = path;
    ++world.host->cpus;
    ASSERT_TRUE(world.member()->serving_keeper()->Rotate().ok());
    loop.RunFor(Seconds(55));
    EXPECT_TRUE(world.Waiting(reason)) << path;
    world.network.faults = {};
    EXPECT_EQ(world.Heal(Seconds(20)), "") << path;
  }
}

TEST_P(Healing, TheObserverNoticesAFailureThatShowsNoWait) {
  Join();
  std::string violation;
  const Observer strict(world, [&](const std::string& what) { violation = what; });
  ++world.port;  // The running process never learns of this.
  loop.RunFor(Observer::kSilenceLimit + Seconds(2));
  EXPECT_THAT(violation, testing::HasSubstr("the Node does not have the port"));
}

TEST_P(Healing, DenialsBackOffFromFifteenSecondsToHalfAnHourAcrossRestarts) {
  world.controllers.approver = Controllers::Approver::kDenying;
  world.Start();
  std::vector<absl::Duration> gaps;
  for (size_t count = 1; count <= 10; ++count) {
    const base::MonoTime start = loop.Mono();
    ASSERT_TRUE(loop.RunUntil([&] { return Csrs() == count; }, Minutes(31)));
    gaps.push_back(loop.Mono() - start);
    loop.RunFor(Seconds(3));
    world.Crash();
    world.Start();
  }
  EXPECT_GT(gaps[1] + Seconds(3), Seconds(15));
  EXPECT_LT(gaps[1], Seconds(20));
  EXPECT_GT(gaps.back(), Minutes(29));
}

TEST_P(Healing, APowerCutAtAnyStepOfStoringLeavesAPairAndCostsNoCsr) {
  Join();
  for (int steps = 0; steps < 20; ++steps) {
    const size_t before = Csrs();
    world.disk->HaltAfter(steps);
    ASSERT_TRUE(world.member()->client_keeper().Rotate().ok());
    std::ignore = loop.RunUntil([&] { return world.disk->halted(); }, Seconds(5));
    world.Crash();
    world.disk->PowerCut(SimDisk::Loss::kRandom);
    EXPECT_TRUE(world.Loads(certmgr::kClientPrefix)) << "after step " << steps;
    world.Start();
    EXPECT_EQ(world.Heal(Seconds(15)), "");
    loop.RunFor(Seconds(5));
    EXPECT_LE(Csrs(), before + 1);
  }
}

TEST_P(Healing, AnIdleNodeSendsHeartbeatsAndLittleElse) {
  Join();
  std::map<std::string, int> sent;
  const base::Handle counter = world.network.Subscribe([&](const SimNetwork::Arrival& arrival) {
    ++sent[IsHeartbeat(arrival.request) ? "heartbeat" : arrival.request.method];
  });
  loop.RunFor(Minutes(50));
  EXPECT_NEAR(sent["heartbeat"], 295, 5);
  EXPECT_NEAR(sent["PATCH"], 10, 1);
  EXPECT_LE(sent["GET"], sent["PATCH"] + 10) << "a CSINode read per report, and watch renewals";
  EXPECT_EQ(sent["POST"] + sent["PUT"], 0);
}

}  // namespace
}  // namespace mooring::sim
