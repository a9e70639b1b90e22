// One node has left 70 CSRs of 1 MB, whose names put them first in the list.

#include <fstream>
#include <iostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/relay.h"
#include "e2e/watch/running_approver.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

class LargeList : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    for (int i = 0; i < 70; ++i) FileCsr(absl::StrCat("a-", i), "loud", "10.1.0.1", 1'000'000);
    CreateNode("quiet", "10.1.0.2");
  }
};

int PeakResidentMib(const Process& process) {
  std::ifstream status(absl::StrCat("/proc/", process.pid(), "/status"));
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  int kib = 0;
  status >> kib;
  return kib / 1024;
}

TEST_F(LargeList, ARestartedApproverServesOtherNodesInBoundedMemory) {
  FileCsr("z-waiting", "quiet", "10.1.0.2");
  RunningApprover approver;
  const absl::Time start = absl::Now();
  Await("an approval", [] { return IsApproved("z-waiting"); }, absl::Seconds(30));
  const absl::Duration took = absl::Now() - start;
  approver.AwaitReady();
  const int peak = PeakResidentMib(approver.process());
  std::cout << "approved after " << took << ", with a peak of " << peak << " MiB\n";
  EXPECT_GT(peak, 0);
  EXPECT_LT(peak, 50);
}

TEST_F(LargeList, OnASlowLinkNewCsrsAreJudgedWhileTheListIsStillComing) {
  Relay relay;
  relay.Slow(absl::Milliseconds(50), 500'000);
  const absl::Time start = absl::Now();
  RunningApprover approver(relay.url());
  // Once the list has begun, it cannot include a CSR that is filed later.
  Await("the watch", [&] {
    return !Audit({.verb = "watch", .resource = "certificatesigningrequests", .since = start})
                .empty();
  });
  FileCsr("z-new", "quiet", "10.1.0.2");
  const absl::Time filed = absl::Now();
  Await("an approval", [] { return IsApproved("z-new"); }, absl::Seconds(30));
  std::cout << "approved after " << absl::Now() - filed << "\n";
  EXPECT_TRUE(Contains(approver.Readyz().body, "the CSRs are not up to date"));
  relay.Slow(absl::ZeroDuration());
  approver.AwaitReady();
}

}  // namespace
}  // namespace mooring::e2e
