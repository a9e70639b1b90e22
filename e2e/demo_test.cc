// Tests of the demo.

#include <csignal>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "e2e/harness/harness.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

std::string Output(const std::vector<std::string>& argv) {
  const Outcome outcome = Must(cluster::Run({.argv = argv}));
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  return outcome.out;
}

TEST(Demo, ShowsAReadyNodeAndItsHealthThroughTheApiServer) {
  const std::string out = Output({DataPath("e2e/demo"), "--once", "--program", MooringPath()});
  EXPECT_THAT(out, testing::ContainsRegex("node/demo +Ready"));
  EXPECT_TRUE(Contains(out, "/proxy/healthz\nok\n"));
}

TEST(Demo, WithATpmShowsAThiefLeftPendingAndAMachineThatReturns) {
  const std::string out =
      Output({DataPath("e2e/demo"), "--tpm", "--once", "--program", MooringPath()});
  EXPECT_THAT(out, testing::ContainsRegex(
                       "demo: sha256:.*listed with another key.*have expired.*node/demo +Ready"));
}

TEST(Demo, PrintsACommandThatReachesItsClusterAndEndsOnCtrlC) {
  const auto demo = Must(Process::Start(
      {{"env", "--default-signal=INT", DataPath("e2e/demo"), "--program", MooringPath()}}));
  Await("the demo", [&] { return absl::StrContains(demo->out(), "Ctrl-C"); });
  const std::string out = demo->out();
  const size_t start = out.find("nsenter");
  EXPECT_THAT(Output({"sh", "-c", out.substr(start, out.find('\n', start) - start)}),
              testing::ContainsRegex("demo +Ready"));
  demo->Signal(SIGINT);
  EXPECT_EQ(demo->Wait(absl::Seconds(90)), 128 + SIGINT);
}

}  // namespace
}  // namespace mooring::e2e
