// Tests of the Debian package and the demo.

#include <csignal>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

std::string Output(const std::vector<std::string>& argv) {
  const Outcome outcome = Must(cluster::Run({.argv = argv}));
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  return outcome.out;
}

STORY(Package, UnpackedElsewhereItsProgramJoinsANodeAndNeedsNoOpenSsl) {
  const std::string root = Must(cluster::NewDirectory("unpacked"));
  Output({"dpkg-deb", "--extract", DataPath("mooring.deb"), root});
  EXPECT_TRUE(Contains(ReadFile(root + "/lib/systemd/system/mooring.service"), "Type=notify"));
  EXPECT_TRUE(Contains(ReadFile(root + "/usr/share/mooring/kubelet.service"), "ExecStart=kubelet"));
  const std::string depends = Output({"dpkg-deb", "--field", DataPath("mooring.deb"), "Depends"});
  for (const char* package : {"android-libboringssl", "libc6", "libstdc++6"})
    EXPECT_TRUE(Contains(depends, package));

  const std::string program = root + "/usr/bin/mooring";
  for (const absl::string_view library : absl::StrSplit(Output({"ldd", program}), '\n')) {
    if (absl::StrContains(library, "libssl") || absl::StrContains(library, "libcrypto"))
      EXPECT_TRUE(Contains(std::string(library), "/android/"));
  }
  Node node("packaged");
  node.Start({program});
  node.AwaitServing();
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
