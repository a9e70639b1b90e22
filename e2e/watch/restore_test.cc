// etcd goes back to a snapshot, and neither a node nor an approver sees an attempt to watch fail.

#include <csignal>
#include <iostream>
#include <string>

#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/watch/running_approver.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

class Restore : public testing::Test {
 protected:
  // Takes a snapshot, and then moves the watches of both programs far beyond it.
  std::string SnapshotAndMoveOn(Node& node, const std::string& address) {
    node.Start();
    node.AwaitServing();
    node.AwaitHeartbeat();
    approver_.AwaitReady();
    std::string snapshot = Must(TheCluster().SnapshotEtcd());
    for (int i = 0; i < 500; ++i) {
      Patch("/api/v1/namespaces/default",
            absl::Substitute(R"({"metadata":{"labels":{"count":"$0"}}})", i));
    }
    CreateNode("lost", address);
    FileCsr("lost", "lost", address);
    Await("an approval", [] { return IsApproved("lost"); });
    Tamper(node);
    node.Await("a repair", [&] { return Repaired(node); });
    return snapshot;
  }

  // Within minutes, only its watch can tell the node of this change.
  static void Tamper(const Node& node) {
    Patch(node.path() + "/status", R"({"status":{"nodeInfo":{"kernelVersion":"wrong"}}})");
  }
  static bool Repaired(const Node& node) {
    return node.Object()["status"]["nodeInfo"]["kernelVersion"].str() != "wrong";
  }

  // The CSR needs the approver to learn of a new Node, and to forget the lost one with its address.
  static void ExpectCurrentAgain(Node& node, const std::string& address) {
    const absl::Time start = absl::Now();
    const std::string heir = "heir-of-" + node.name();
    Tamper(node);
    CreateNode(heir, address);
    FileCsr(heir, heir, address);
    node.Await(
        "a repair and an approval", [&] { return Repaired(node) && IsApproved(heir); },
        absl::Seconds(30));
    std::cout << "current again after " << absl::Now() - start << "\n";

    Tamper(node);
    FileCsr(heir + "-again", heir, address);
    node.Await(
        "both to stay current", [&] { return Repaired(node) && IsApproved(heir + "-again"); },
        absl::Seconds(30));
    node.AwaitNoWaits();
  }

  RunningApprover approver_;
};

TEST_F(Restore, ProgramsThatWerePausedThroughItCatchUp) {
  Node node("paused");
  const std::string snapshot = SnapshotAndMoveOn(node, "10.1.0.1");
  for (Process* process : {&node.process(), &approver_.process()}) process->Signal(SIGSTOP);
  Must(TheCluster().RestoreEtcd(snapshot));
  for (Process* process : {&node.process(), &approver_.process()}) process->Signal(SIGCONT);
  ExpectCurrentAgain(node, "10.1.0.1");
  approver_.AwaitReady();
}

TEST_F(Restore, ProgramsCatchUpEvenIfTheApiServerIsNotRestarted) {
  Node node("connected");
  Must(TheCluster().RestoreEtcdAlone(SnapshotAndMoveOn(node, "10.1.0.2")));
  ExpectCurrentAgain(node, "10.1.0.2");
  approver_.AwaitReady();
}

}  // namespace
}  // namespace mooring::e2e
