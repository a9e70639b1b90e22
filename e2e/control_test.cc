// The control API as a sidecar uses it, and the commands for people.
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <memory>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/util/descriptor.h"
#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "grpcpp/create_channel.h"
#include "proto/control.grpc.pb.h"

namespace mooring::e2e {
namespace {

namespace v1 = control::v1;
using Stub = v1::Control::Stub;

std::string SocketOf(const Node& node) { return node.root_dir() + "/mooring/control.sock"; }

std::unique_ptr<grpc::ClientContext> NewContext() {
  auto context = std::make_unique<grpc::ClientContext>();
  context->set_deadline(absl::ToChronoTime(absl::Now() + absl::Seconds(90)));
  context->set_wait_for_ready(true);
  return context;
}

// Dials the socket by its documented path, as any gRPC client would.
Stub Dial(const Node& node) {
  return Stub(grpc::CreateChannel("unix:" + SocketOf(node), grpc::InsecureChannelCredentials()));
}

grpc::Status Report(const Node& node, const v1::ReportRequest& report) {
  v1::ReportResponse response;
  return Dial(node).Report(NewContext().get(), report, &response);
}

v1::ReportRequest GpuReport(int ttl_seconds) {
  v1::ReportRequest report;
  report.set_reporter("gpu");
  report.set_ttl_seconds(ttl_seconds);
  (*report.mutable_capacity())["example.com/gpu"] = "2";
  v1::Condition& condition = *report.add_conditions();
  condition.set_type("GpuHot");
  condition.set_status("False");
  return report;
}

Outcome Status(const Node& node, const std::string& format = "text") {
  return Mooring({"status", "--root-dir", node.root_dir(), "-o", format});
}

STORY(Control, AReporterThatFallsSilentLeavesTheNodeNotReadyEvenAfterARestart) {
  Node node("reported");
  node.Start();
  node.AwaitReady();
  ASSERT_TRUE(Report(node, GpuReport(3600)).ok());
  node.Await("the report", [&] { return node.Condition("GpuHot")["status"].str() == "False"; });
  EXPECT_EQ(node.Object()["status"]["capacity"]["example.com/gpu"].str(), "2");
  EXPECT_EQ(Report(node, GpuReport(0)).error_code(), grpc::INVALID_ARGUMENT);

  ASSERT_TRUE(Report(node, GpuReport(2)).ok());
  node.Kill();
  const absl::Time restart = absl::Now();
  node.Start();
  node.Await("the silence", [&] {
    return !node.StatusWrites(restart).empty() &&
           node.Condition("GpuHot")["reason"].str() == "ReporterSilent";
  });
  EXPECT_FALSE(node.Ready());

  node.Await("the mark", [&] { return Exists(node.root_dir() + "/mooring/gpu.silent"); });
  node.Kill();
  const absl::Time again = node.Rejoin();
  EXPECT_EQ(node.StatusWrites(again)
                .front()
                .raw["requestObject"]["status"]["conditions"]
                .Find("type", "Ready")["status"]
                .str(),
            "False");

  v1::ReportRequest withdrawal;
  withdrawal.set_reporter("gpu");
  withdrawal.set_withdraw(true);
  ASSERT_TRUE(Report(node, withdrawal).ok());
  node.Await("the withdrawal", [&] { return node.Ready() && !node.Condition("GpuHot"); });
}

STORY(Control, WatchesFollowTheStatusAndTheCertificateAndNeverCarryAKey) {
  Node node("watched");
  node.AutoApproveClient(false);
  node.Start();
  Stub stub = Dial(node);
  const auto status_call = NewContext();
  const auto statuses = stub.WatchStatus(status_call.get(), {});
  const auto certificate_call = NewContext();
  const auto certificates = stub.WatchServingCertificate(certificate_call.get(), {});
  v1::Status status;
  ASSERT_TRUE(statuses->Read(&status));
  EXPECT_FALSE(status.ready());
  struct stat directory{};
  ASSERT_EQ(stat((node.root_dir() + "/mooring").c_str(), &directory), 0);
  EXPECT_EQ(directory.st_mode & 0777, 0700);

  Approve(AwaitPendingCsr(node.name(), kClientSigner));
  while (!status.ready() || !status.has_serving_certificate()) ASSERT_TRUE(statuses->Read(&status));
  EXPECT_FALSE(absl::StrContains(status.SerializeAsString(), "PRIVATE"));

  v1::RotateRequest request;
  request.set_kind(v1::RotateRequest::SERVING);
  v1::Certificate rotated;
  ASSERT_TRUE(stub.Rotate(NewContext().get(), request, &rotated).ok());
  EXPECT_NE(rotated.chain_pem(), status.serving_certificate().chain_pem());
  for (v1::Certificate seen; seen.chain_pem() != rotated.chain_pem();)
    ASSERT_TRUE(certificates->Read(&seen));
  EXPECT_EQ(base::ToPem({node.ServedCertificate()}), rotated.chain_pem());
  EXPECT_EQ(node.Stop(), 0) << "open watches must not hold up a stop";
}

STORY(Control, ThePodListOutlastsAnOutageAndIsMarkedStale) {
  Relay relay;
  Node node("listed", relay.url());
  node.Start();
  node.AwaitReady();
  Create(
      "/api/v1/namespaces/default/pods",
      R"({"metadata":{"name":"kept"},"spec":{"nodeName":"listed","containers":[{"name":"c","image":"none"}]}})");
  Stub stub = Dial(node);
  const auto lists_it = [&](bool stale) {
    v1::PodList list;
    return stub.ListPods(NewContext().get(), {}, &list).ok() && list.stale() == stale &&
           Json::Parse(list.json())["items"].items().size() == 1;
  };
  node.Await("the pod", [&] { return lists_it(false); });
  relay.Down();
  node.Await("a stale list", [&] { return lists_it(true); });
  relay.Up();
  node.Await("a fresh list", [&] { return lists_it(false); });
}

STORY(Control, ItCanBeTurnedOff) {
  Node node("no-socket");
  node.flags["enable-control-api"] = "false";
  node.Start();
  node.AwaitServing();
  EXPECT_FALSE(Exists(SocketOf(node)));
  const Outcome rotate = Mooring({"rotate", "client", "--root-dir", node.root_dir()});
  EXPECT_EQ(rotate.code, 1);
  EXPECT_TRUE(absl::StrContains(rotate.err, node.root_dir())) << rotate.err;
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

}  // namespace
}  // namespace mooring::e2e
