// The calls of the control API that the Python runtime does not make. The client is gRPC's own.
#include <future>
#include <memory>
#include <stdexcept>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "e2e/harness/story.h"
#include "e2e/runtimes/runtime_node.h"
#include "grpcpp/create_channel.h"
#include "proto/control.grpc.pb.h"
#include "proto/runtime.grpc.pb.h"

namespace mooring::e2e {
namespace {

namespace v1 = control::v1;

std::unique_ptr<grpc::ClientContext> NewContext() {
  auto context = std::make_unique<grpc::ClientContext>();
  context->set_deadline(absl::ToChronoTime(absl::Now() + absl::Minutes(3)));
  context->set_wait_for_ready(true);
  return context;
}

std::shared_ptr<grpc::Channel> Dial(const Node& node) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // It makes a connection of its own.
  return grpc::CreateCustomChannel("unix:" + node.root_dir() + "/mooring/control.sock",
                                   grpc::InsecureChannelCredentials(), arguments);
}

// A runtime's call of Connect.
struct Connection {
  Connection(v1::Runtime::Stub& stub, int ttl_seconds) {
    v1::ConnectRequest request;
    request.set_ttl_seconds(ttl_seconds);
    request.set_attach(true);
    request.set_pod_stats(true);
    events = stub.Connect(context.get(), request);
  }
  ~Connection() { context->TryCancel(); }

  v1::RuntimeEvent Next(v1::RuntimeEvent::EventCase kind) {
    for (v1::RuntimeEvent event; events->Read(&event);) {
      if (event.event_case() == kind) return event;
    }
    throw std::runtime_error("Connect has ended: " + events->Finish().error_message());
  }

  std::unique_ptr<grpc::ClientContext> context = NewContext();
  std::unique_ptr<grpc::ClientReader<v1::RuntimeEvent>> events;
};

STORY(RuntimeApi, ARuntimeThatDisconnectsMakesTheNodeNotReadyEvenAcrossARestart) {
  Node node("disconnected");
  node.flags["accept-pods"] = "true";
  node.Join();
  v1::Runtime::Stub stub(Dial(node));
  {
    Connection runtime(stub, 1);
    EXPECT_FALSE(runtime.Next(v1::RuntimeEvent::kListed).listed().cached());
    EXPECT_EQ(Connection(stub, 1).events->Finish().error_code(), grpc::ALREADY_EXISTS);
    EXPECT_TRUE(Consistently([&] { return node.Ready(); }, absl::Seconds(3)));
  }
  const auto says_why = [&] {
    return absl::StrContains(node.Condition("Ready")["message"].str(),
                             "no runtime has been connected");
  };
  node.Await("NotReady", says_why);
  EXPECT_TRUE(Contains(node.Secure("/containerLogs/a/b/c").body, "runtime is not connected"));
  node.Await("the mark",
             [&] { return Exists(node.root_dir() + "/mooring/connected-runtime.silent"); });
  node.Kill();
  node.Rejoin();
  EXPECT_TRUE(says_why());
  v1::Runtime::Stub redialled(Dial(node));
  const Connection again(redialled, 1);
  node.AwaitReady();
}

STORY(RuntimeApi, AReportSetsEveryFactAndTheVersionListsTheMethods) {
  Node node("all-facts");
  node.Join();
  v1::Control::Stub stub(Dial(node));
  v1::Version version;
  ASSERT_TRUE(stub.GetVersion(NewContext().get(), {}, &version).ok());
  EXPECT_TRUE(Contains(Mooring({"version"}).out, version.version()));
  EXPECT_TRUE(Contains(version.SerializeAsString(), "mooring.control.v1.Runtime/Connect"));
  v1::Runtime::Stub runtime(Dial(node));
  EXPECT_TRUE(Contains(Connection(runtime, 5).events->Finish().error_message(), "--accept-pods"));

  v1::ReportRequest report;
  report.set_reporter("facts");
  report.set_ttl_seconds(600);
  (*report.mutable_labels())["example.com/label"] = "a";
  (*report.mutable_annotations())["example.com/note"] = "b";
  auto& address = *report.mutable_addresses()->add_items();
  address.set_type("InternalDNS");
  address.set_address("device.example");
  report.mutable_volumes_in_use()->add_items("kubernetes.io/csi/d^v");
  report.mutable_images()->add_items()->add_names("example.com/image:1");
  report.mutable_runtime_handlers()->add_items()->set_name("wasm");
  report.set_supplemental_groups_policy(true);
  report.mutable_system()->set_container_runtime_version("toy://1");
  v1::ReportResponse response;
  ASSERT_TRUE(stub.Report(NewContext().get(), report, &response).ok());
  for (const char* fact :
       {R"("example.com/label":"a")", R"("example.com/note":"b")", "device.example", "csi/d^v",
        "example.com/image:1", "wasm", R"("supplementalGroupsPolicy":true)", "toy://1"}) {
    node.Await(fact, [&] { return absl::StrContains(node.Object().Dump(), fact); });
  }
}

STORY(RuntimeApi, VolumesWatchesEventsFiguresAndAttachPassThrough) {
  Node node("passed");
  node.flags["accept-pods"] = "true";
  const std::string maps = "/api/v1/namespaces/default/configmaps";
  Create(maps, R"({"metadata":{"name":"passed"},"binaryData":{"k":"/w=="}})");
  Create("/api/v1/namespaces/default/pods",
         absl::Substitute(R"({"metadata":{"name":"passed"},"spec":{
      "nodeName":"$0","automountServiceAccountToken":false,"volumes":[{"name":"v","configMap":{"name":"passed"}}],
      "containers":[{"name":"c","image":"none"}]}})",
                          node.name()));
  node.Join();
  v1::Runtime::Stub stub(Dial(node));
  Connection runtime(stub, 60);
  v1::VolumeRequest wanted;
  *wanted.mutable_pod() = runtime.Next(v1::RuntimeEvent::kPod).pod().id();
  wanted.set_volume("v");
  v1::Volume volume;
  ASSERT_TRUE(stub.ReadVolume(NewContext().get(), wanted, &volume).ok());
  EXPECT_EQ(volume.files(0).content(), "\xff");

  v1::WatchRequest collection;
  collection.set_path(maps);
  collection.set_field_selector("metadata.name=passed");
  const auto volume_call = NewContext(), watch_call = NewContext();
  const auto volumes = stub.WatchVolume(volume_call.get(), wanted);
  const auto objects = stub.Watch(watch_call.get(), collection);
  Patch(maps + "/passed", R"({"binaryData":{"k":"bmV3"}})");
  while (volume.files(0).content() != "new") ASSERT_TRUE(volumes->Read(&volume));
  for (v1::WatchEvent event; !absl::StrContains(event.json(), "bmV3");)
    ASSERT_TRUE(objects->Read(&event));

  v1::RecordPodEventRequest event;
  *event.mutable_pod() = wanted.pod();
  event.set_reason("Pulled");
  event.set_message("from a sidecar");
  v1::RecordPodEventResponse recorded;
  ASSERT_TRUE(stub.RecordPodEvent(NewContext().get(), event, &recorded).ok());
  Await("the Event", [] {
    return absl::StrContains(Kubectl({"describe", "pod", "passed"}).out, "from a sidecar");
  });

  auto scrape =
      std::async(std::launch::async, [&] { return node.Secure("/metrics/resource").body; });
  runtime.Next(v1::RuntimeEvent::kStatsWanted);
  v1::ReportPodStatsRequest stats;
  *stats.add_pods()->mutable_id() = wanted.pod();
  stats.mutable_pods(0)->add_containers()->set_name("c");
  v1::ReportPodStatsResponse reported;
  ASSERT_TRUE(stub.ReportPodStats(NewContext().get(), stats, &reported).ok());
  EXPECT_TRUE(Contains(scrape.get(), R"(pod="passed")"));

  EXPECT_TRUE(Contains(Kubectl({"logs", "passed"}).err, "does not support kubectl logs"));
  const auto attach = StartKubectl({"attach", "passed"});
  v1::StreamOutput output;
  output.set_id(runtime.Next(v1::RuntimeEvent::kStream).stream().id());
  const auto stream_call = NewContext();
  const auto stream = stub.ServeStream(stream_call.get());
  stream->Write(output);
  output.set_output("attached\n");
  stream->Write(output);
  Await("the output", [&] { return attach->out() == "attached\n"; });
  stream_call->TryCancel();
  EXPECT_EQ(attach->Wait(absl::Seconds(90)), 1);
  EXPECT_TRUE(Contains(attach->err(), "runtime has dropped the stream"));

  Delete(PodPath("passed") + "?gracePeriodSeconds=0");
  while (volumes->Read(&volume)) continue;
  EXPECT_EQ(volumes->Finish().error_code(), grpc::NOT_FOUND);
}

}  // namespace
}  // namespace mooring::e2e
