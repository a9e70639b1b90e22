// The commands that people run on a node: status, rotate and pods.
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/util/descriptor.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"

namespace mooring::e2e {
namespace {

Outcome Status(const Node& node, const std::string& format = "text") {
  return Mooring({"status", "--root-dir", node.root_dir(), "-o", format});
}

std::string FirstWait(const Node& node) {
  return Json::Parse(Status(node, "json").out)["waits"].items().at(0)["reason"].str();
}

// Whether the text has an escape, a delete or the second byte of U+009B.
bool DrivesATerminal(const std::string& text) {
  return text.find_first_of("\x1b\x7f\x9b") != std::string::npos;
}

STORY(Commands, StatusGivesTheCommandThatEndsTheWaitAndReadsTheFilesWhenTheAgentIsDown) {
  Node node("asked");
  node.AutoApproveServing(false);
  node.Start();
  const Csr csr = AwaitPendingCsr(node.name(), kServingSigner);
  node.Await("the remedy", [&] {
    return absl::StrContains(Status(node).out, "kubectl certificate approve " + csr.name);
  });
  EXPECT_EQ(Status(node).code, 1);

  ASSERT_EQ(Kubectl({"certificate", "approve", csr.name}).code, 0);
  node.Await("health", [&] { return Status(node).code == 0; });
  const std::string screen = Status(node).out;
  for (const std::string& part :
       {node.user(), node.address(), TheCluster().url(), std::string("rotation due in")}) {
    EXPECT_TRUE(absl::StrContains(screen, part)) << part << " is not in\n" << screen;
  }
  const Json running = Json::Parse(Status(node, "json").out);
  EXPECT_EQ(running["port"].integer(), node.port());

  node.Kill();
  const Outcome down = Status(node);
  EXPECT_EQ(down.code, 1);
  EXPECT_TRUE(absl::StrContains(down.out, "Node asked: the agent is not running")) << down.out;
  EXPECT_EQ(Json::Parse(Status(node, "json").out)["servingCertificate"]["notAfter"],
            running["servingCertificate"]["notAfter"]);
}

STORY(Commands, RotateWaitsForTheNewCertificateOrSaysWhatItIsWaitingFor) {
  Node node("rotated");
  node.Start();
  node.AwaitServing();
  node.Await("the stored pair", [&] { return Exists(node.client_file()); });
  const std::string before = ReadFile(node.client_file());
  EXPECT_EQ(Mooring({"rotate", "client", "--root-dir", node.root_dir()}).code, 0);
  node.Await("the new pair", [&] { return ReadFile(node.client_file()) != before; });

  node.AutoApproveServing(false);
  node.Await("an error with the remedy", [&] {
    const Outcome held =
        Mooring({"rotate", "serving", "--root-dir", node.root_dir(), "--timeout=1s"});
    return held.code == 1 && absl::StrContains(held.err, "kubectl certificate approve");
  });
  EXPECT_EQ(node.ServingCsrs().size(), 2);
  EXPECT_EQ(Mooring({"rotate", "both"}).code, 2);
}

STORY(Commands, SystemdHearsOfTheStartTheWatchdogAndTheStop) {
  Node node("supervised");
  const base::Descriptor manager(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string path = node.directory() + "/notify";
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  ASSERT_EQ(bind(manager.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
  const auto await = [&](const std::string& wanted) {
    Await(wanted, [&] {
      std::string message(512, '\0');
      for (ssize_t size = 0;
           (size = recv(manager.get(), message.data(), message.size(), MSG_DONTWAIT)) > 0;) {
        if (message.substr(0, size) == wanted) return true;
      }
      return false;
    });
  };
  node.env = {{"NOTIFY_SOCKET", path}, {"WATCHDOG_USEC", "1000000"}};
  node.Start();
  await("READY=1");
  await("WATCHDOG=1\nSTATUS=Ready");
  EXPECT_EQ(node.Stop(), 0);
  await("STOPPING=1");
}

STORY(Commands, EachHasItsOwnHelp) {
  const std::string overview = Mooring({"--help"}).out;
  for (const char* command :
       {"run", "status", "rotate", "pods", "wait-port", "approve", "explain", "fleet"}) {
    EXPECT_TRUE(absl::StrContains(overview, absl::StrCat("\n  ", command, " "))) << command;
    const Outcome help = Mooring({command, "--help"});
    EXPECT_EQ(help.code, 0);
    EXPECT_TRUE(absl::StrContains(help.out, "Usage: mooring") &&
                absl::StrContains(help.out, command))
        << help.out;
  }
  EXPECT_TRUE(absl::StartsWith(Mooring({"--version"}).out, "mooring "));
  EXPECT_EQ(Mooring({"stauts"}).code, 2);
}

STORY(Commands, StatusTellsAStuckAgentFromADeadOne) {
  Node node("stuck");
  node.Join();
  node.process().Signal(SIGSTOP);
  const Outcome stuck = Status(node);
  EXPECT_EQ(stuck.code, 1);
  EXPECT_TRUE(Contains(stuck.out, "Node stuck: the agent is not responding"));
  EXPECT_TRUE(Contains(stuck.out, "Waiting: AgentNotResponding"));
  // Its lock shows that it is there even when its socket is not.
  ASSERT_EQ(unlink((node.root_dir() + "/mooring/control.sock").c_str()), 0);
  EXPECT_EQ(FirstWait(node), "AgentNotResponding");

  node.process().Signal(SIGCONT);
  node.Await("health", [&] { return Status(node).code == 0; });
  node.Kill();
  EXPECT_EQ(FirstWait(node), "AgentNotRunning");

  node.flags["enable-control-api"] = "false";
  node.Rejoin();
  EXPECT_EQ(FirstWait(node), "AgentNotResponding");
  EXPECT_TRUE(Contains(Status(node).out, "--enable-control-api"));
}

STORY(Commands, ADenialMessageStaysText) {
  Node node("denied");
  node.AutoApproveServing(false);
  node.Start();
  const std::vector<std::string> rotate = {"rotate", "serving", "--root-dir", node.root_dir(),
                                           "--timeout=1s"};
  const std::string shown = R"(no\x1b[2J\nforged \u009b31m)";
  // A rotation ends the back-off, so each one files a CSR that must be denied in its turn.
  const auto deny_pending = [&] {
    for (const Csr& csr : node.ServingCsrs()) {
      if (csr.pending())
        Deny(csr, "Odd",
             "no\x1b[2J\nforged \xc2\x9b"
             "31m");
    }
  };
  node.Await("the denial", [&] {
    deny_pending();
    return absl::StrContains(Status(node).out, shown) &&
           absl::StrContains(Status(node, "json").out, "forged");
  });
  EXPECT_FALSE(DrivesATerminal(Status(node).out + Status(node, "json").out));

  node.Await("the denial in the error of a rotation", [&] {
    std::vector<std::string> argv = rotate;
    argv.insert(argv.begin(), MooringPath());
    const auto command = Must(Process::Start({.argv = argv}));
    while (command->Running()) deny_pending();
    EXPECT_FALSE(DrivesATerminal(command->err()));
    return absl::StrContains(command->err(), shown);
  });
}

STORY(Commands, WithAFastClockCertificatesAreShownByTheClustersTime) {
  Node node("early");
  node.AutoApproveServing(false);
  const std::string program = DataPath("e2e/mooring_two_hours_fast");
  const auto sign_for_an_hour = [&] {
    Sign(AwaitPendingCsr(node.name(), kServingSigner),
         [](base::CertificateSpec& spec) { spec.not_after = absl::Now() + absl::Hours(1); });
  };
  node.Start({program});
  sign_for_an_hour();
  Outcome status;
  node.Await("health", [&] {
    status = Must(cluster::Run({.argv = {program, "status", "--root-dir", node.root_dir()}}));
    return status.code == 0;
  });
  const auto rotate =
      Must(Process::Start({.argv = {program, "rotate", "serving", "--root-dir", node.root_dir()}}));
  sign_for_an_hour();
  EXPECT_EQ(rotate->Wait(absl::Seconds(90)), 0) << rotate->err();
  for (const std::string& screen : {status.out, rotate->out()}) {
    EXPECT_TRUE(Contains(screen, "ahead of the API server's"));
    EXPECT_TRUE(Contains(screen, "expires in 5"));
    EXPECT_FALSE(Contains(screen, "EXPIRED"));
  }
}

STORY(Commands, PodsTakesItsCredentialFromKubeconfigAndPrintsSafeJson) {
  Node node("inspected");
  node.Join();
  const std::string path = "/api/v1/namespaces/default/pods";
  const Json pod =
      Create(path, R"({"metadata": {"name": "odd", "annotations": {"a": "\u001b \u007f \u009b"}},
      "spec": {"nodeName": "inspected", "containers": [{"name": "c", "image": "none"}]}})");
  cluster::Command command{.argv = {MooringPath(), "pods", "--address", node.address(),
                                    absl::StrCat("--port=", node.port()), "-o", "json"}};
  EXPECT_EQ(Must(cluster::Run(command)).code, 1);

  command.env["KUBECONFIG"] = node.directory() + "/missing:" + TheCluster().admin_kubeconfig();
  const Outcome listed = Must(cluster::Run(command));
  ASSERT_EQ(listed.code, 0) << listed.err;
  EXPECT_FALSE(DrivesATerminal(listed.out));
  EXPECT_EQ(Json::Parse(listed.out)["items"].items().at(0)["metadata"]["annotations"],
            pod["metadata"]["annotations"]);

  command.argv.insert(command.argv.end(), {"--kubeconfig", node.directory() + "/named"});
  EXPECT_TRUE(Contains(Must(cluster::Run(command)).err, node.directory() + "/named"));
}

}  // namespace
}  // namespace mooring::e2e
