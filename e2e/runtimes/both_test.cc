// What the C++ runtime and the Python runtime must both do.
#include <string>

#include "e2e/harness/story.h"
#include "e2e/runtimes/runtime_node.h"

#define BOTH_RUNTIMES(name)                               \
  void name(Language language);                           \
  STORY(ToyRuntime, name) { name(Language::kCpp); }       \
  STORY(PythonRuntime, name) { name(Language::kPython); } \
  void name(Language language)

namespace mooring::e2e {
namespace {

BOTH_RUNTIMES(LogsAreFollowedAndTailedThroughARotatedCertificate) {
  RuntimeNode machine(language, "logs");
  machine.Join();
  const std::string first = machine.node.ServedCertificate().der;
  ASSERT_EQ(Mooring({"rotate", "serving", "--root-dir", machine.node.root_dir()}).code, 0);
  ASSERT_NE(machine.node.ServedCertificate().der, first);

  const std::string pod =
      machine.AddPod("pod", "echo one; " + machine.Until("go") + "; echo two >&2; echo three");
  machine.AwaitPhase(pod, "Running");
  const auto logs = StartKubectl({"logs", "-f", pod});
  machine.node.Await("the first line", [&] { return logs->out() == "one\n"; });
  WriteFile(machine.File("go"), "");
  EXPECT_EQ(logs->Wait(absl::Seconds(90)), 0) << logs->err();
  EXPECT_EQ(logs->out(), "one\ntwo\nthree\n");

  EXPECT_EQ(Kubectl({"logs", "--tail=2", pod}).out, "two\nthree\n");
  EXPECT_EQ(Kubectl({"logs", "--tail=9", pod}).out, "one\ntwo\nthree\n");
  EXPECT_EQ(Kubectl({"logs", "--limit-bytes=5", pod}).out, "one\nt");
}

BOTH_RUNTIMES(ExecCarriesStdinBothOutputsTheEnvironmentAndTheExitCode) {
  RuntimeNode machine(language, "exec");
  machine.Join();
  const std::string secret = machine.node.name();
  ASSERT_EQ(Kubectl({"create", "secret", "generic", secret, "--from-literal=WORD=pear"}).code, 0);
  const std::string pod =
      machine.AddPod("pod", machine.Until("never"), "",
                     R"("envFrom":[{"secretRef":{"name":")" + secret + R"json("}}],
         "env":[{"name":"FRUIT","value":"a $(WORD)"}],)json");
  machine.AwaitPhase(pod, "Running");

  const Outcome exec = Kubectl(
      {"exec", "-i", pod, "--", "sh", "-c", "tr a-z A-Z; echo \"$FRUIT\" >&2; exit 7"}, "quiet\n");
  EXPECT_EQ(exec.code, 7) << exec.err;
  EXPECT_EQ(exec.out, "QUIET\n");
  EXPECT_TRUE(Contains(exec.err, "a pear\n"));
  EXPECT_FALSE(machine.node.Logged("pear"));
}

BOTH_RUNTIMES(ExecCarriesMegabytesEachWayAndEndsItsProcessWhenTheUserGoes) {
  RuntimeNode machine(language, "bulk");
  machine.Join();
  const std::string pod = machine.AddPod("pod", machine.Until("never"));
  machine.AwaitPhase(pod, "Running");
  std::string data;
  for (int line = 0; data.size() < 5'000'000; ++line) data += std::to_string(line) + "\n";
  const Outcome echo = Kubectl({"exec", "-i", pod, "--", "cat"}, data);
  EXPECT_EQ(echo.code, 0) << echo.err;
  EXPECT_TRUE(echo.out == data);

  auto user = StartKubectl({"exec", pod, "--", "sh", "-c",
                            "echo $$ >" + machine.File("pid") + "; " + machine.Until("never")});
  const int pid = machine.AwaitPid("pid");
  user.reset();
  machine.node.Await("the process to end", [&] { return !Alive(pid); });
}

BOTH_RUNTIMES(AForwardedPortReachesTheHostsLoopback) {
  RuntimeNode machine(language, "forward");
  machine.Join();
  const std::string pod = machine.AddPod("pod", machine.Until("never"));
  machine.AwaitPhase(pod, "Running");
  // The API server is a handy program that listens on loopback.
  const ForwardedPort forward(pod, TheCluster().port());
  for (int connection = 0; connection < 3; ++connection) {
    const Reply reply =
        HttpClient({.port = forward.port, .ca_file = TheCluster().ca_file()}).Get("/version");
    EXPECT_EQ(reply.json()["major"].str(), "1") << forward.kubectl->err();
  }
}

BOTH_RUNTIMES(OutcomesArriveEvenIfPodsEndDuringAnOutage) {
  RuntimeNode machine(language, "status");
  machine.Join();
  const std::string good = machine.AddPod("good", "true");
  const std::string bad = machine.AddPod(
      "bad", "echo $$$$ >" + machine.File("pid") + "; " + machine.Until("go") + "; exit 3");
  machine.AwaitPhase(good, "Succeeded");
  EXPECT_TRUE(ContainerStatus(machine.AwaitPhase(bad, "Running"))["ready"].is_true());
  const int pid = machine.AwaitPid("pid");

  machine.link.Down();
  WriteFile(machine.File("go"), "");
  machine.node.Await("the process to end", [&] { return !Alive(pid); });
  machine.node.AwaitWait("ApiServerUnreachable");
  EXPECT_EQ(Get(PodPath(bad))["status"]["phase"].str(), "Running");
  machine.link.Up();
  const Json failed = machine.AwaitPhase(bad, "Failed");
  EXPECT_EQ(ContainerStatus(failed)["state"]["terminated"]["exitCode"].integer(), 3);
}

BOTH_RUNTIMES(DeletedPodsAreStoppedAndRemovedAlsoAfterARestartOfTheAgent) {
  RuntimeNode machine(language, "deletion");
  machine.Join();
  const auto run = [&](const std::string& name) {
    std::string pod =
        machine.AddPod(name, "echo $$$$ >" + machine.File(name) + "; " + machine.Until("never"));
    machine.AwaitPhase(pod, "Running");
    return pod;
  };
  const std::string first = run("first"), graceful = run("graceful"), forced = run("forced");
  const Outcome deletion = Kubectl({"delete", "pod", first, "--timeout=90s"});
  EXPECT_EQ(deletion.code, 0) << deletion.err;
  EXPECT_FALSE(Alive(machine.AwaitPid("first")));
  EXPECT_TRUE(Alive(machine.AwaitPid("graceful")));

  machine.node.Kill();
  Delete(PodPath(graceful));
  Delete(PodPath(forced) + "?gracePeriodSeconds=0");
  ASSERT_TRUE(Get(PodPath(graceful)));
  machine.Start();
  machine.AwaitGone(graceful);
  EXPECT_FALSE(Alive(machine.AwaitPid("graceful")));
  const int orphan = machine.AwaitPid("forced");
  machine.node.Await("the orphan to end", [&] { return !Alive(orphan); });
  machine.AwaitPhase(machine.AddPod("later", "true"), "Succeeded");
}

}  // namespace
}  // namespace mooring::e2e
