// The control API as a sidecar uses it. The client is gRPC's own.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/util/descriptor.h"
#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "e2e/harness/task_limit.h"
#include "grpcpp/create_channel.h"
#include "mooring/agent.h"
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

// Makes a new connection to the socket's documented path, as any gRPC client would.
Stub Dial(const Node& node, grpc::ChannelArguments arguments = {}) {
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return Stub(grpc::CreateCustomChannel("unix:" + SocketOf(node),
                                        grpc::InsecureChannelCredentials(), arguments));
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

Outcome Status(const Node& node) { return Mooring({"status", "--root-dir", node.root_dir()}); }

// A connection that never sends a byte.
base::Descriptor ConnectIdly(const Node& node) {
  sockaddr_un address{.sun_family = AF_UNIX};
  SocketOf(node).copy(address.sun_path, sizeof(address.sun_path) - 1);
  base::Descriptor idle(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  EXPECT_EQ(connect(idle.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
  return idle;
}

struct StatusWatch {
  explicit StatusWatch(Stub& stub) : reader(stub.WatchStatus(context.get(), {})) {}
  bool Read() { return reader->Read(&latest); }

  std::unique_ptr<grpc::ClientContext> context = NewContext();
  std::unique_ptr<grpc::ClientReader<v1::Status>> reader;
  v1::Status latest;
};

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

STORY(Control, WatchesAndIdleConnectionsCostNoThreadAndStatusNeedsNone) {
  Node node("crowded");
  StartWithTaskLimit(node, {MooringPath(), "run"}, 100);
  node.Await("health", [&] { return Status(node).code == 0; });
  const auto threads = [&] {
    return ListDirectory(absl::StrCat("/proc/", node.process().pid(), "/task")).size();
  };
  const size_t threads_before = threads();

  std::vector<Stub> stubs;
  stubs.reserve(64);
  for (int i = 0; i < 64; ++i) stubs.push_back(Dial(node));
  std::vector<StatusWatch> watches;
  for (int i = 0; i < 200; ++i) ASSERT_TRUE(watches.emplace_back(stubs[i % 64]).Read()) << i;
  std::vector<base::Descriptor> idle;
  idle.reserve(300);
  for (int i = 0; i < 300; ++i) idle.push_back(ConnectIdly(node));
  EXPECT_TRUE(Contains(Status(node).out, "Node crowded: healthy"));
  EXPECT_LE(threads(), threads_before + 4) << "a few workers come and go";

  StatusWatch refused(stubs[0]);
  EXPECT_FALSE(refused.Read());
  EXPECT_EQ(refused.reader->Finish().error_code(), grpc::RESOURCE_EXHAUSTED);
  watches.back().context->TryCancel();
  node.Await("room for a watch", [&] { return StatusWatch(stubs[0]).Read(); });

  SetTaskLimit(node, 1);
  EXPECT_TRUE(Contains(Status(node).out, "Secure port"));
  ASSERT_TRUE(Report(node, GpuReport(3600)).ok());
  while (!absl::StrContains(watches[0].latest.SerializeAsString(), "GpuHot")) {
    ASSERT_TRUE(watches[0].Read()) << "idle connections must not displace a watch";
  }
  EXPECT_EQ(node.Stop(), 0);
}

STORY(Control, TheFirstClientMayComeWhenNoThreadCanStart) {
  Node node("threadless");
  StartWithTaskLimit(node, {MooringPath(), "run"}, 100);
  SetTaskLimit(node, 1);
  EXPECT_TRUE(Contains(Status(node).out, "Secure port"));
  EXPECT_EQ(Mooring({"pods", "--root-dir", node.root_dir()}).code, 0);
  node.AwaitHeartbeat();
  EXPECT_EQ(node.Stop(), 0);
}

STORY(Control, CompressedLargeAndOddlyAddressedCallsWork) {
  Node node("varied");
  node.Start();
  node.AwaitReady();
  for (const grpc_compression_algorithm algorithm :
       {GRPC_COMPRESS_NONE, GRPC_COMPRESS_GZIP, GRPC_COMPRESS_DEFLATE}) {
    grpc::ChannelArguments arguments;
    arguments.SetCompressionAlgorithm(algorithm);
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, SocketOf(node));
    Stub stub = Dial(node, arguments);
    v1::ReportRequest report = GpuReport(3600);
    v1::ReportResponse response;
    const std::string message(200, static_cast<char>('a' + algorithm));
    report.mutable_conditions(0)->set_message(message);
    EXPECT_EQ(stub.Report(NewContext().get(), report, &response).error_message(), "");
    node.Await("the report", [&] { return node.Condition("GpuHot")["message"].str() == message; });
    report.add_not_ready(std::string(100'000, 'x'));
    EXPECT_EQ(stub.Report(NewContext().get(), report, &response).error_code(),
              grpc::RESOURCE_EXHAUSTED);
  }

  // Together these are larger than the socket's buffer and the first flow-control window.
  for (int i = 0; i < 8; ++i) {
    Create("/api/v1/namespaces/default/pods",
           absl::StrCat(
               R"({"metadata":{"generateName":"large-","annotations":{"a":")",
               std::string(200'000, 'x'),
               R"("}},"spec":{"nodeName":"varied","containers":[{"name":"c","image":"none"}]}})"));
  }
  node.Await("the whole list", [&] {
    v1::PodList list;
    return Dial(node).ListPods(NewContext().get(), {}, &list).ok() &&
           Json::Parse(list.json())["items"].items().size() == 8;
  });
}

STORY(Control, TheSocketAndTheReportsArePutBackWhenDeleted) {
  Node node("swept");
  node.Start();
  node.AwaitReady();
  const std::string directory = node.root_dir() + "/mooring";
  ASSERT_TRUE(Report(node, GpuReport(1)).ok());
  node.Await("the mark", [&] { return Exists(directory + "/gpu.silent"); });
  const std::string saved = ReadFile(directory + "/gpu.report");
  Stub stub = Dial(node);
  StatusWatch watch(stub);
  ASSERT_TRUE(watch.Read());

  for (const char* name : {"/control.sock", "/gpu.report", "/gpu.silent", ""}) {
    ASSERT_GT(std::filesystem::remove_all(directory + name), 0U);
    node.Await(absl::StrCat("the return of mooring", name), [&] {
      return Exists(directory + "/gpu.report") && Exists(directory + "/gpu.silent") &&
             absl::StrContains(Status(node).out, "Secure port");
    });
  }
  EXPECT_EQ(ReadFile(directory + "/gpu.report"), saved);
  EXPECT_EQ(std::filesystem::status(directory).permissions(), std::filesystem::perms::owner_all);
  ASSERT_TRUE(Report(node, GpuReport(3600)).ok());
  while (!watch.latest.ready()) ASSERT_TRUE(watch.Read());
}

STORY(Control, FileWorkThatHangsOrFailsIsNamedAndRetried) {
  Node node("unsaved");
  const std::string directory = node.root_dir() + "/mooring";
  const std::string file = directory + "/gpu.report";
  std::filesystem::create_directories(file + "/obstacle");
  const std::string pipe = directory + "/hung.report";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  base::Descriptor silent_writer(open(pipe.c_str(), O_RDWR | O_CLOEXEC));
  node.Start();
  node.AwaitWait("OperationOverdue");
  EXPECT_TRUE(Contains(Status(node).out, "reading the sidecars' reports in " + directory));
  ASSERT_TRUE(Report(node, GpuReport(3600)).ok());
  node.Await("the report", [&] { return node.Condition("GpuHot")["status"].str() == "False"; });

  silent_writer = {};
  node.AwaitWait("ReportNotSaved");
  EXPECT_TRUE(Contains(Status(node).out, file));
  std::filesystem::remove(file + "/obstacle");
  std::filesystem::remove(file);
  node.AwaitNoWaits();
  EXPECT_EQ(ReadFile(file), GpuReport(3600).SerializeAsString());
}

STORY(Control, ASidecarAddsToTheEmbeddersFactsButDoesNotOverrideThem) {
  Node node("shared");
  const auto agent = Must(kubelet::Agent::Create(Must(kubelet::OptionsFromFlags(node.Args())),
                                                 {.log = [](const LogRecord&) {}}));
  Must(agent->SetFacts("gpu", {.capacity = {{"example.com/gpu", "8"}},
                               .conditions = {{"GpuHot", "True", "Embedder"}}}));
  Must(agent->Start());
  v1::ReportRequest report = GpuReport(3600);
  (*report.mutable_capacity())["example.com/fpga"] = "1";
  (*report.mutable_capacity())["cpu"] = "77";
  ASSERT_TRUE(Report(node, report).ok());
  const auto capacity = [&](const char* name) {
    return node.Object()["status"]["capacity"][name].str();
  };
  Await("the report", [&] { return capacity("example.com/fpga") == "1"; });
  EXPECT_EQ(capacity("example.com/gpu"), "8");
  EXPECT_EQ(node.Condition("GpuHot")["reason"].str(), "Embedder");
  EXPECT_EQ(capacity("cpu"), "77") << "a sidecar does override what Mooring measures";

  Must(agent->SetFacts("gpu", {}));
  Await("the sidecar's value", [&] { return capacity("example.com/gpu") == "2"; });
}

}  // namespace
}  // namespace mooring::e2e
