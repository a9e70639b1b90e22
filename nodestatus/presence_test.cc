#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/api/api.h"
#include "nodestatus/testing/presence_machine.h"
#include "proto/csi_node.pb.h"
#include "proto/event.pb.h"
#include "proto/lease.pb.h"

namespace mooring::nodestatus {
namespace {

using absl::Minutes;
using absl::Seconds;
using testing::HasSubstr;
using testing::Not;

class PresenceTest : public testing::Test {
 protected:
  void Join() {
    ours_.Start();
    loop_.RunFor(Seconds(5));
    ASSERT_EQ(ours_.Waits(), "");
    ASSERT_TRUE(ours_.presence().state().ready);
  }
  api::Node Node() const { return server_.Find<api::Node>(kube::kNodes, "n").value(); }
  std::string CsiNodeOwner() const {
    const api::CsiNode csi_node = server_.Find<api::CsiNode>(kube::kCsiNodes, "n").value();
    return csi_node.metadata().owner_references().at(0).uid();
  }
  void EditNode(const std::function<void(api::Node&)>& edit) {
    server_.Edit<api::Node>(kube::kNodes, "n", edit);
  }
  void SetFacts(Facts facts) {
    ours_.presence().SetFacts(Rank::kEmbedder, "test", std::move(facts));
  }
  // Runs until this machine's waits contain `text`, and returns whether they did in time.
  bool Shows(const std::string& text, absl::Duration limit) {
    return loop_.RunUntil([&] { return ours_.Waits().find(text) != std::string::npos; }, limit);
  }
  bool Heals(absl::Duration limit) {
    return loop_.RunUntil([&] { return ours_.Waits().empty(); }, limit);
  }
  int Events(const std::string& reason) const {
    return static_cast<int>(
        std::ranges::count_if(server_.Names(kube::kEvents), [&](const auto& name) {
          return server_.Find<api::Event>(kube::kEvents, name)->reason() == reason;
        }));
  }
  // Acts as a controller that edits an object right after each write of it by the node.
  template <typename T>
  base::Handle Revert(const kube::Resource& resource, std::function<void(T&)> edit) {
    return server_.Subscribe([=, this](const sim::ModelServer::Change& change) {
      if (change.kind != resource.kind || change.user.empty()) return;
      loop_.Post([=, this] { server_.Edit<T>(resource, "n", edit); });
    });
  }

  sim::SimLoop loop_;
  sim::ModelServer server_{loop_};
  sim::PresenceMachine ours_{loop_, server_};
};

using Registration = PresenceTest;

TEST_F(Registration, AnUnschedulableNodeIsCreatedCordoned) {
  ours_.config.register_schedulable = false;
  Join();
  EXPECT_TRUE(Node().spec().unschedulable());
  EXPECT_TRUE(kube::HasTaint(Node(), "node.kubernetes.io/unschedulable"));
}

TEST_F(Registration, ANodeThatIsExpectedToBeNewIsCreatedReadyAfterItsCsiNode) {
  ours_.Start();
  ours_.presence().ExpectNewNode();
  ASSERT_TRUE(loop_.RunUntil([&] { return !server_.Names(kube::kNodes).empty(); }, Seconds(5)));
  EXPECT_EQ(kube::FindCondition(Node(), "Ready")->status(), "True");
  EXPECT_EQ(server_.Names(kube::kCsiNodes).size(), 1U);
  loop_.RunFor(Seconds(5));
  EXPECT_EQ(ours_.Writes("/status"), 0);
  EXPECT_EQ(CsiNodeOwner(), Node().metadata().uid());
}

TEST_F(Registration, ACsiNodeFromAnInterruptedJoinLetsTheNodeBeCreatedReady) {
  ours_.network.faults = {.hung_path = "/nodes"};
  ours_.Start();
  ours_.presence().ExpectNewNode();
  ASSERT_TRUE(loop_.RunUntil([&] { return !server_.Names(kube::kCsiNodes).empty(); }, Seconds(5)));
  ours_.network.faults = {};
  ours_.Start();
  ASSERT_TRUE(loop_.RunUntil([&] { return !server_.Names(kube::kNodes).empty(); }, Seconds(5)));
  EXPECT_EQ(kube::FindCondition(Node(), "Ready")->status(), "True");
}

TEST_F(Registration, AWrongExpectationOfANewNodeDoesNoHarm) {
  Join();
  ours_.Start();
  ours_.presence().ExpectNewNode();
  EXPECT_FALSE(loop_.RunUntil([&] { return !ours_.Waits().empty(); }, Seconds(5)));
  EXPECT_TRUE(ours_.presence().state().ready);
  EXPECT_EQ(CsiNodeOwner(), Node().metadata().uid());
}

TEST_F(Registration, ACsiNodeThatCannotBeCreatedFirstHoldsBackReadyButNotTheNode) {
  ours_.network.faults.hung_path = "/csinodes";
  ours_.Start();
  ours_.presence().ExpectNewNode();
  loop_.RunFor(Seconds(2));
  EXPECT_EQ(kube::FindCondition(Node(), "Ready")->status(), "False");
  EXPECT_TRUE(Shows("CsiNodeNotWritten", Seconds(43)));
  ours_.network.faults = {};
  EXPECT_TRUE(Heals(Seconds(20))) << ours_.Waits();
}

TEST_F(Registration, WithoutRegisterNodeNoCsiNodeIsCreatedFirst) {
  ours_.config.register_node = false;
  ours_.Start();
  ours_.presence().ExpectNewNode();
  loop_.RunFor(Seconds(5));
  EXPECT_EQ(ours_.Writes("/csinodes"), 0);
}

TEST_F(Registration, RepeatedDeletionsDelayItMoreEachTime) {
  Join();
  for (const int delay : {0, 5, 10, 20}) {
    server_.Erase(kube::kNodes, "n");
    const base::MonoTime deleted = loop_.Mono();
    ASSERT_TRUE(loop_.RunUntil([&] { return !server_.Names(kube::kNodes).empty(); }, Minutes(1)));
    EXPECT_NEAR(absl::ToDoubleSeconds(loop_.Mono() - deleted), delay, 0.5);
    loop_.RunFor(Seconds(2));
  }
  EXPECT_EQ(ours_.Waits(), "");
}

using Status = PresenceTest;

TEST_F(Status, ABurstOfChangesIsRateLimitedAndTheLastOneArrives) {
  Join();
  const int before = ours_.Writes("/status");
  for (int i = 1; i <= 200; ++i) {
    SetFacts({.capacity = {{"example.com/gpu", absl::StrCat(i)}}});
    loop_.RunFor(absl::Milliseconds(100));
  }
  loop_.RunFor(Seconds(2));
  EXPECT_NEAR(ours_.Writes("/status") - before, 30, 2);
  EXPECT_EQ(Node().status().capacity().at("example.com/gpu").text(), "200");
  EXPECT_EQ(ours_.Waits(), "");
}

TEST_F(Status, ReadyIsRestoredAtOnceHoweverOftenTheNodeControllerGivesUp) {
  Join();
  for (int i = 0; i < 8; ++i) {
    EditNode([&](api::Node& node) {
      for (api::NodeCondition& condition : *node.mutable_status()->mutable_conditions()) {
        condition.set_status("Unknown");
        *condition.mutable_last_transition_time() = kube::ToTime(loop_.Now());
      }
    });
    loop_.RunFor(Seconds(1));
    EXPECT_EQ(kube::FindCondition(Node(), "Ready")->status(), "True");
    EXPECT_EQ(ours_.Waits(), "");
    loop_.RunFor(Seconds(50));
  }
}

TEST_F(Status, InheritedDeclaredFeaturesAreClearedAndTheEmbeddersAreSet) {
  Join();
  ours_.Stop();
  EditNode([](api::Node& node) { node.mutable_status()->add_declared_features("Inherited"); });
  Join();
  EXPECT_EQ(Node().status().declared_features_size(), 0);
  SetFacts({.declared_features = std::vector<std::string>{"B", "A"}});
  loop_.RunFor(Seconds(1));
  const api::Node node = Node();
  EXPECT_THAT(node.status().declared_features(), testing::ElementsAre("A", "B"));
}

TEST_F(Status, WhatARestoreOfEtcdErasedIsWrittenAgain) {
  Join();
  const auto snapshot = server_.TakeSnapshot();
  SetFacts({.capacity = {{"example.com/gpu", "1"}}, .labels = {{"rack", "7"}}});
  loop_.RunFor(Seconds(45));
  server_.Restore(snapshot);
  loop_.RunFor(Seconds(30));
  EXPECT_TRUE(Node().status().capacity().contains("example.com/gpu"));
  EXPECT_TRUE(Node().metadata().labels().contains("rack"));
  EXPECT_EQ(ours_.Waits(), "");
}

TEST_F(Status, AWriteThatTheWatchNeverBringsIsCheckedWithARead) {
  Join();
  const auto snapshot = server_.TakeSnapshot();
  ours_.network.faults.watch_lag = absl::Hours(1);
  SetFacts({.labels = {{"rack", "7"}}});
  loop_.RunFor(Seconds(1));
  server_.Restore(snapshot);
  loop_.RunFor(Seconds(20));
  EXPECT_TRUE(Node().metadata().labels().contains("rack"));
}

using Overdue = PresenceTest;

TEST_F(Overdue, EachHungRequestIsNamedWithinFortyFiveSecondsAndHeals) {
  const struct {
    const char* method;
    const char* path;
    const char* reason;
  } cases[] = {
      {"POST", "/api/v1/nodes", "RegistrationRefused"}, {"GET", "/api/v1/nodes", "WatchNotCurrent"},
      {"PATCH", "/leases", "LeaseNotRenewed"},          {"GET", "/csinodes", "CsiNodeNotWritten"},
      {"PATCH", "/status", "StatusNotReported"},        {"PATCH", "/nodes/n", "LabelsNotApplied"}};
  for (const auto& row : cases) {
    SCOPED_TRACE(row.reason);
    ours_.network.faults.hung_method = row.method;
    ours_.network.faults.hung_path = row.path;
    ours_.config.node_labels["case"] = row.reason;
    ours_.Start();
    ASSERT_TRUE(Shows(row.reason, Seconds(45))) << ours_.Waits();
    EXPECT_FALSE(loop_.RunUntil([&] { return ours_.Waits().empty(); }, Minutes(3)));
    ours_.network.faults = {};
    EXPECT_TRUE(Heals(Seconds(20))) << ours_.Waits();
    loop_.RunFor(Seconds(5));
  }
}

TEST_F(Overdue, AHungRenewalIsNamedSoonAfterItIsDueForAnyLeaseDuration) {
  for (const int duration : {4, 40, 600}) {
    ours_.config.node_lease_duration = Seconds(duration);
    ours_.network.faults = {};
    Join();
    ours_.network.faults.hung_path = "/leases";
    EXPECT_TRUE(Shows("LeaseNotRenewed: cannot renew Lease kube-node-lease/n: ",
                      Seconds(duration) / 4 * 1.04 + Seconds(31)))
        << duration << ": " << ours_.Waits();
  }
}

TEST_F(Overdue, ALargeNodeOnASlowLinkShowsNoWait) {
  Join();
  EditNode([](api::Node& node) {
    (*node.mutable_metadata()->mutable_annotations())["large"] = std::string(250'000, 'x');
  });
  loop_.RunFor(Seconds(1));
  ours_.network.faults.round_trip = Seconds(3);
  ours_.network.faults.bytes_per_second = 5000;
  const int before = ours_.Writes("/status");
  SetFacts({.capacity = {{"example.com/gpu", "1"}}});
  EXPECT_FALSE(loop_.RunUntil([&] { return !ours_.Waits().empty(); }, Minutes(2))) << ours_.Waits();
  EXPECT_EQ(ours_.Writes("/status") - before, 1);
  EXPECT_TRUE(Node().status().capacity().contains("example.com/gpu"));
}

using Undone = PresenceTest;

TEST_F(Undone, ARevertedLabelIsWrittenOnceAMinuteAndDelaysNoOther) {
  Join();
  base::Handle controller = Revert<api::Node>(kube::kNodes, [](api::Node& node) {
    node.mutable_metadata()->mutable_labels()->erase("rack");
  });
  SetFacts({.labels = {{"rack", "7"}}});
  EXPECT_TRUE(
      Shows("WritesUndone: something keeps undoing what this node writes to node n: "
            "metadata.labels.rack\n",
            Seconds(2)));
  loop_.RunFor(Minutes(2));
  const auto label_writes = [&] { return ours_.Writes("/nodes/n") - ours_.Writes("/status"); };
  const int before = label_writes();
  EXPECT_FALSE(Heals(Minutes(30)));
  EXPECT_NEAR(label_writes() - before, 30, 1);

  SetFacts({.labels = {{"rack", "7"}, {"row", "1"}}});
  loop_.RunFor(Seconds(1));
  EXPECT_TRUE(Node().metadata().labels().contains("row"));
  controller.Reset();
  EXPECT_TRUE(Heals(Seconds(76)));
  EXPECT_TRUE(Node().metadata().labels().contains("rack"));
}

TEST_F(Undone, RevertedAddressesAreNotTakenForAnotherMachine) {
  Join();
  const auto edit = [](api::Node& node) {
    node.mutable_status()->mutable_addresses(0)->set_address("198.51.100.1");
  };
  const base::Handle controller = Revert<api::Node>(kube::kNodes, edit);
  const int before = ours_.Writes("/status");
  EditNode(edit);
  EXPECT_FALSE(Shows("DuplicateNodeName", Minutes(10)));
  EXPECT_THAT(ours_.Waits(), HasSubstr("node n: status.addresses"));
  EXPECT_LE(ours_.Writes("/status") - before, 20);
}

TEST_F(Undone, ARevertedLeaseIsNamedAndStillRenewed) {
  Join();
  const base::Handle controller = Revert<api::Lease>(kube::kLeases, [](api::Lease& lease) {
    lease.mutable_spec()->set_lease_duration_seconds(1);
  });
  ASSERT_TRUE(Shows("lease n -n kube-node-lease: spec.leaseDurationSeconds", Seconds(50)));
  const int before = ours_.Writes("/leases");
  EXPECT_FALSE(Heals(Minutes(5)));
  EXPECT_NEAR(ours_.Writes("/leases") - before, 30, 1);
  EXPECT_LT(ours_.presence().state().heartbeat_age, Seconds(11));
}

TEST_F(Undone, ARevertedCsiNodeIsNamed) {
  ours_.config.node_status_report_frequency = Seconds(2);
  const base::Handle controller = Revert<api::CsiNode>(kube::kCsiNodes, [](api::CsiNode& csi_node) {
    csi_node.mutable_metadata()->clear_annotations();
  });
  ours_.Start();
  EXPECT_TRUE(Shows("csinode n: metadata.annotations.", Seconds(15)));
  loop_.RunFor(Minutes(10));
  EXPECT_LE(ours_.Writes("/csinodes"), 17);
  EXPECT_TRUE(ours_.presence().state().ready);
}

class Duplicate : public PresenceTest {
 protected:
  // Checks each of ten minutes, and that both machines keep showing the wait.
  void ExpectAtMostFifteenWritesAMinute() {
    for (int minute = 0; minute < 10; ++minute) {
      const int ours = ours_.Writes();
      const int theirs = other_.Writes();
      loop_.RunFor(Minutes(1));
      EXPECT_LE(ours_.Writes() - ours, 15) << "in minute " << minute;
      EXPECT_LE(other_.Writes() - theirs, 15) << "in minute " << minute;
      EXPECT_THAT(ours_.Waits(), testing::StartsWith("DuplicateNodeName"));
      EXPECT_THAT(other_.Waits(), testing::StartsWith("DuplicateNodeName"));
    }
  }
  void MakeTheOtherDiffer() {
    other_.host->SetAddresses({"192.0.2.20"});
    other_.host->cpus = 64;
    other_.disk->Put("/proc/sys/kernel/random/boot_id", "other-boot");
  }

  sim::PresenceMachine other_{loop_, server_};
};

TEST_F(Duplicate, EachMachineNamesTheOtherAndTheSurvivorHeals) {
  Join();
  MakeTheOtherDiffer();
  other_.Start();
  ExpectAtMostFifteenWritesAMinute();
  EXPECT_THAT(ours_.Waits(), testing::ContainsRegex("192.0.2.20.*boot ID other-boot"));
  EXPECT_THAT(other_.Waits(), HasSubstr("192.0.2.10"));
  EXPECT_THAT(ours_.Waits(), Not(HasSubstr("WritesUndone")));
  EXPECT_LE(Events("Rebooted"), 1);

  other_.Start();
  loop_.RunFor(Seconds(30));
  EXPECT_THAT(other_.Waits(), HasSubstr("192.0.2.10")) << "after a restart";
  other_.Stop();
  EXPECT_TRUE(Heals(Seconds(42)));
  loop_.RunFor(Seconds(1));
  EXPECT_EQ(Node().status().addresses(0).address(), "192.0.2.10");
}

TEST_F(Duplicate, AnExactCloneIsRevealedByTheLease) {
  Join();
  other_.Start();
  ExpectAtMostFifteenWritesAMinute();
  EXPECT_THAT(ours_.Waits(), HasSubstr("clone"));
}

TEST_F(Duplicate, ShortPeriodsAndDifferentLabelsStayWithinTheLimit) {
  for (sim::PresenceMachine* machine : {&ours_, &other_}) {
    machine->config.node_lease_duration = Seconds(4);
    machine->config.node_status_report_frequency = Seconds(2);
  }
  other_.config.enable_controller_attach_detach = false;
  MakeTheOtherDiffer();
  Join();
  other_.Start();
  loop_.RunFor(Seconds(25));
  ExpectAtMostFifteenWritesAMinute();
}

TEST_F(Duplicate, RestartsRebootsAndTakeoversRaiseNoAlarm) {
  Join();
  for (int i = 0; i < 6; ++i) {
    ++ours_.port;
    ours_.disk->Put("/proc/sys/kernel/random/boot_id", absl::StrCat("boot-", i));
    ours_.Start();
    EXPECT_FALSE(Shows("DuplicateNodeName", Seconds(4)));
  }
  ours_.Stop();
  MakeTheOtherDiffer();
  other_.Start();
  loop_.RunFor(Seconds(15));
  other_.Stop();
  ours_.Start();
  EXPECT_FALSE(Shows("DuplicateNodeName", Minutes(2)));
}

TEST_F(Duplicate, EditsAndLostRepliesRaiseNoAlarm) {
  Join();
  for (int i = 0; i < 2; ++i) {
    EditNode([&](api::Node& node) {
      node.mutable_status()->mutable_node_info()->set_boot_id(absl::StrCat("edit-", i));
    });
    server_.Edit<api::Lease>(kube::kLeases, "n", [](api::Lease& lease) {
      (*lease.mutable_metadata()->mutable_labels())["edited"] = "yes";
    });
    EXPECT_FALSE(loop_.RunUntil([&] { return !ours_.Waits().empty(); }, Seconds(11)));
  }
  ours_.network.faults.lost_reply_percent = 50;
  EXPECT_FALSE(Shows("DuplicateNodeName", Minutes(30)));
}

}  // namespace
}  // namespace mooring::nodestatus
