// What only the C++ runtime does.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <random>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/util/descriptor.h"
#include "e2e/harness/story.h"
#include "e2e/runtimes/runtime_node.h"

namespace mooring::e2e {
namespace {

constexpr char kNever[] = R"("restartPolicy":"Never",)";

std::string DirectoryOf(const RuntimeNode& machine, const Json& pod) {
  return absl::StrCat(machine.node.root_dir(), "/toy/", pod["metadata"]["uid"].str());
}

STORY(ToyRuntime, ARestartedContainerHasAPreviousLogAnEventAndFigures) {
  RuntimeNode machine(Language::kCpp, "previous");
  machine.Join();
  EXPECT_TRUE(machine.node.Logged("isolates nothing"));
  const std::string pod = machine.AddPod(
      "pod", "mkdir ran || { echo second; " + machine.Until("never") + "; }; echo first; exit 1",
      R"("restartPolicy":"OnFailure",)");
  machine.node.Await("the second run", [&] {
    return absl::EndsWith(Kubectl({"logs", pod}).out, "second\n") &&
           ContainerStatus(Get(PodPath(pod)))["restartCount"].integer() == 1;
  });
  EXPECT_EQ(Kubectl({"logs", "--previous", pod}).out, "first\n");
  machine.node.Await("the Event", [&] {
    return absl::StrContains(Kubectl({"describe", "pod", pod}).out, "Started main");
  });
  EXPECT_TRUE(Contains(machine.node.Secure("/metrics/resource").body, "pod=\"" + pod + "\""));

  EXPECT_EQ(machine.node.Stop(), 0);
  EXPECT_FALSE(machine.node.Ready());
}

STORY(ToyRuntime, ACommandThatIsCutShortDoesNotLookSuccessful) {
  RuntimeNode machine(Language::kCpp, "cut-short");
  machine.node.config["streamingConnectionIdleTimeout"] = "5s";
  machine.Join();
  const std::string pod = machine.AddPod("pod", machine.Until("never"));
  machine.AwaitPhase(pod, "Running");
  for (const bool stop : {false, true}) {
    const auto exec =
        StartKubectl({"exec", pod, "--", "sh", "-c", "echo begun; " + machine.Until("never")});
    machine.node.Await("the command", [&] { return exec->out() == "begun\n"; });
    if (stop) machine.node.Stop();
    EXPECT_EQ(exec->Wait(absl::Minutes(1)), 1);
    EXPECT_TRUE(Contains(exec->err(), "ended before the command did"));
  }
}

STORY(ToyRuntime, ATerminalFollowsTheSizeOfTheUsers) {
  RuntimeNode machine(Language::kCpp, "terminal");
  machine.Join();
  const std::string pod = machine.AddPod("pod", machine.Until("never"));
  machine.AwaitPhase(pod, "Running");

  const base::Descriptor terminal(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 64> name{};
  ASSERT_EQ(unlockpt(terminal.get()), 0);
  ASSERT_EQ(ptsname_r(terminal.get(), name.data(), name.size()), 0);
  std::string screen;
  const absl::Cleanup show = [&] {
    if (Failed()) std::cerr << "The terminal showed:\n" << screen;
  };
  const auto resize_and_await = [&](winsize size) {
    ASSERT_EQ(ioctl(terminal.get(), TIOCSWINSZ, &size), 0);
    machine.node.Await("the new size", [&] {
      std::array<char, 4096> buffer{};
      const ssize_t count = read(terminal.get(), buffer.data(), buffer.size());
      if (count > 0) screen.append(buffer.data(), count);
      return absl::StrContains(screen, absl::StrCat(size.ws_row, " ", size.ws_col));
    });
  };
  const winsize first{.ws_row = 31, .ws_col = 97};
  ASSERT_EQ(ioctl(terminal.get(), TIOCSWINSZ, &first), 0);
  // The shell leads a session, so opening the terminal makes it the one that controls kubectl.
  const auto kubectl = Must(Process::Start(
      {{"sh", "-c", R"(exec "$@" <>"$0" >&0 2>&0)", name.data(), Must(cluster::FindTool("kubectl")),
        "--kubeconfig", TheCluster().admin_kubeconfig(), "exec", "-it", pod, "--", "bash", "-c",
        "for i in {1..600}; do stty size; sleep 0.2; done <&2 & read code; kill $!; exit $code"}}));
  resize_and_await(first);
  resize_and_await({.ws_row = 52, .ws_col = 143});
  ASSERT_EQ(write(terminal.get(), "5\r", 2), 2);
  EXPECT_EQ(kubectl->Wait(absl::Seconds(90)), 5) << screen;
}

STORY(ToyRuntime, AttachReachesTheMainProcess) {
  RuntimeNode machine(Language::kCpp, "attach");
  machine.Join();
  const std::string pod =
      machine.AddPod("pod", "read name; echo hello $name", kNever, R"("stdin":true,)");
  machine.AwaitPhase(pod, "Running");
  const Outcome attach = Kubectl({"attach", "-i", pod}, "world\n");
  EXPECT_EQ(attach.code, 0) << attach.err;
  EXPECT_EQ(attach.out, "hello world\n");
  machine.AwaitPhase(pod, "Succeeded");
}

STORY(ToyRuntime, ThirtyMegabytesAreCopiedEachWay) {
  RuntimeNode machine(Language::kCpp, "copy");
  machine.Join();
  const std::string pod = machine.AddPod("pod", machine.Until("never"));
  const std::string inside = DirectoryOf(machine, machine.AwaitPhase(pod, "Running")) + "/data";
  std::string data(30'000'000, '\0');
  std::minstd_rand random;
  for (char& byte : data) byte = static_cast<char>(random());

  const Outcome in = Kubectl({"cp", WriteFile(machine.File("original"), data), pod + ":data"});
  ASSERT_EQ(in.code, 0) << in.err;
  const auto same = [&](const std::string& path) {
    return Must(cluster::Run({{"cmp", path, machine.File("original")}})).code == 0;
  };
  EXPECT_TRUE(same(inside));
  const Outcome out = Kubectl({"cp", pod + ":data", machine.File("copy")});
  ASSERT_EQ(out.code, 0) << out.err;
  EXPECT_TRUE(same(machine.File("copy")));
}

STORY(ToyRuntime, DrainEndsEveryPodEvenOneThatIgnoresTheSignal) {
  RuntimeNode machine(Language::kCpp, "drain");
  machine.Join();
  const std::string polite = machine.AddPod(
      "polite",
      absl::StrCat("trap 'touch ", machine.File("warned"), "; exit' TERM; echo $$$$ >",
                   machine.File("polite"), "; ", machine.Until("never")),
      "");
  const std::string stubborn =
      machine.AddPod("stubborn",
                     absl::StrCat("trap '' TERM; echo $$$$ >", machine.File("stubborn"), "; ",
                                  machine.Until("never")),
                     R"("terminationGracePeriodSeconds":2,)");
  const int polite_pid = machine.AwaitPid("polite"), stubborn_pid = machine.AwaitPid("stubborn");

  const Outcome drain = Kubectl({"drain", machine.node.name(), "--force", "--timeout=90s"});
  ASSERT_EQ(drain.code, 0) << drain.err;
  EXPECT_FALSE(Get(PodPath(polite)) || Get(PodPath(stubborn)));
  EXPECT_FALSE(Alive(polite_pid) || Alive(stubborn_pid));
  EXPECT_TRUE(Exists(machine.File("warned")));
  EXPECT_TRUE(ListDirectory(machine.node.root_dir() + "/toy").empty());
}

STORY(ToyRuntime, APodWaitsForItsConfigMapAndThenSeesItChange) {
  RuntimeNode machine(Language::kCpp, "volume");
  machine.Join();
  const std::string pod =
      machine.AddPod("pod", machine.Until("never"),
                     R"("volumes":[{"name":"etc","configMap":{"name":"colours"}}],)",
                     R"("volumeMounts":[{"name":"etc","mountPath":"/etc/colours"}],)");
  machine.node.Await("the pod to say what it lacks", [&] {
    return absl::StrContains(
        ContainerStatus(Get(PodPath(pod)))["state"]["waiting"]["message"].str(), "colours");
  });
  Create("/api/v1/namespaces/default/configmaps",
         R"({"metadata":{"name":"colours"},"data":{"sky":"blue"}})");
  const std::string file = DirectoryOf(machine, machine.AwaitPhase(pod, "Running")) + "/etc/sky";
  EXPECT_EQ(ReadFile(file), "blue");
  Patch("/api/v1/namespaces/default/configmaps/colours", R"({"data":{"sky":"grey"}})");
  machine.node.Await("the new file", [&] { return ReadFile(file) == "grey"; });
}

STORY(ToyRuntime, AfterABootWithNoNetworkPodsRunAndTheirOutcomesArriveLater) {
  RuntimeNode machine(Language::kCpp, "offline");
  machine.node.flags["persist-pod-secrets"] = "true";
  machine.Join();
  ASSERT_EQ(Kubectl({"create", "configmap", "offline", "--from-literal=WORD=kept"}).code, 0);
  const std::string runs = machine.File("runs");
  const std::string resumed = machine.AddPod(
      "resumed", absl::StrCat("echo $WORD >>", runs, "; ", machine.Until("go")),
      R"("restartPolicy":"OnFailure",)", R"("envFrom":[{"configMapRef":{"name":"offline"}}],)");
  const std::string lost = machine.AddPod("lost", machine.Until("never"));
  const std::string removed = machine.AddPod("removed", machine.Until("never"));
  const std::string exit_code =
      DirectoryOf(machine, machine.AwaitPhase(resumed, "Running")) + "/exit-code";
  machine.AwaitPhase(lost, "Running");
  const std::string leftovers = DirectoryOf(machine, machine.AwaitPhase(removed, "Running"));
  machine.node.Await("the first run", [&] { return Exists(runs) && ReadFile(runs) == "kept\n"; });

  machine.node.Kill();
  machine.link.Down();
  Delete(PodPath(removed) + "?gracePeriodSeconds=0");
  machine.Start();
  machine.node.Await("the second run", [&] { return ReadFile(runs) == "kept\nkept\n"; });
  WriteFile(machine.File("go"), "");
  machine.node.Await("its end", [&] { return Exists(exit_code) && ReadFile(exit_code) == "0"; });

  machine.node.Kill();
  machine.link.Up();
  machine.Start();
  EXPECT_EQ(ContainerStatus(machine.AwaitPhase(resumed, "Succeeded"))["restartCount"].integer(), 1);
  const Json failed = machine.AwaitPhase(lost, "Failed");
  EXPECT_EQ(ContainerStatus(failed)["state"]["terminated"]["exitCode"].integer(), 137);
  machine.node.Await("the deleted pod's files to go", [&] { return !Exists(leftovers); });
  EXPECT_EQ(ReadFile(runs), "kept\nkept\n");
}

}  // namespace
}  // namespace mooring::e2e
