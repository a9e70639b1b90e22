// The fake as an embedder uses it. That also tests the threads of the real PodServices.
#include "mooring/fake_agent.h"

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/thread/testing/latch.h"
#include "base/thread/watched.h"
#include "gmock/gmock.h"

namespace mooring::kubelet {
namespace {

using testing::HasSubstr;

constexpr char kPod[] = R"j({"kind":"Pod","metadata":{"name":"web"},"spec":{
    "volumes":[{"name":"etc","configMap":{"name":"config"}}],
    "containers":[{"name":"c","args":["$(WORD)"],"envFrom":[{"secretRef":{"name":"words"}}]}]}})j";

std::string Config(const std::string& value, const std::string& name = "config") {
  return absl::StrCat(R"({"kind":"ConfigMap","metadata":{"name":")", name,
                      R"(","labels":{"app":"web"}},"data":{"key":")", value, "\"}}");
}

// A record of calls that one thread adds to.
class Journal {
 public:
  void Add(const std::string& entry) { text_.Set(text_.Get() + entry + ";"); }
  std::string Await(const std::string& part) const {
    return text_.Await([&](const std::string& text) { return absl::StrContains(text, part); },
                       absl::Seconds(90));
  }

 private:
  base::Watched<std::string> text_;
};

TEST(FakeAgent, ARuntimeRunsAPodFromItsArrivalToItsDeletion) {
  std::unique_ptr<FakeAgent> fake;
  std::promise<size_t> listed;
  const auto on_pod = [&](const Pod& pod, bool deleted) {
    if (deleted) return;
    PodServices& pods = fake->pods();
    if (absl::StrContains(pod.json, "deletionTimestamp")) return pods.Finish(pod).IgnoreError();
    const std::string word = pods.ResolveContainer(pod, "c").value().args.at(0);
    EXPECT_TRUE(pods.RecordEvent(pod, {"Started", word, false, "c"}).ok());
    EXPECT_TRUE(pods.ReportStatus(pod, R"({"phase":"Running"})").ok());
  };
  fake = FakeAgent::Create(
             {.on_pod = on_pod,
              .on_pods_listed = [&](const auto& pods, auto) { listed.set_value(pods.size()); }})
             .value();
  ASSERT_TRUE(
      fake->Apply(R"({"kind":"Secret","metadata":{"name":"words"},"stringData":{"WORD":"hi"}})")
          .ok());
  ASSERT_TRUE(fake->Apply(kPod).ok());
  EXPECT_TRUE(absl::IsCancelled(fake->pods().Finish({"default", "web", "1"})));
  ASSERT_TRUE(fake->Start().ok());
  EXPECT_EQ(listed.get_future().get(), 1U);

  EXPECT_THAT(fake->WaitForPhase("default/web", "Running").value().json, HasSubstr("192.0.2.1"));
  const PodEvent event = fake->WaitForEvent("default/web", "Started").value();
  EXPECT_EQ(event.message + event.container, "hic");
  EXPECT_THAT(fake->WaitForDeletion("default/web", absl::ZeroDuration()).ToString(),
              HasSubstr("pod default/web is still there"));
  fake->SetOnline(false);
  ASSERT_TRUE(fake->Delete("Pod", "default/web").ok());
  fake->SetOnline(true);
  EXPECT_EQ(fake->WaitForDeletion("default/web"), absl::OkStatus());
  fake->Stop();
}

TEST(FakeAgent, ChangesMergeWhileACallbackBlocksAndNoneFollowsTheEndOfItsSubscription) {
  auto fake = FakeAgent::Create({}).value();
  ASSERT_TRUE(fake->Apply(kPod).ok() && fake->Apply(Config("1")).ok() && fake->Start().ok());
  const Pod pod = fake->WaitForPhase("default/web", "Pending").value();
  Journal journal;
  base::Latch go;
  auto volume = fake->pods()
                    .WatchVolume(pod, "etc",
                                 [&](const absl::StatusOr<VolumeFiles>& files) {
                                   journal.Add(files.value().at(0).content);
                                   go.Wait();
                                 })
                    .value();
  journal.Await("1;");
  const auto change = [&](const std::string& value) {
    ASSERT_TRUE(fake->Apply(Config(value)).ok());
    for (int i = 0; i < 1000 && fake->pods().ReadVolume(pod, "etc").value().at(0).content != value;
         ++i) {
    }
  };
  for (const char* value : {"2", "3", "4"}) change(value);
  go.Open();
  // A reader can see a value just before its callback is queued, so the third may get through.
  const std::string merged = journal.Await("4;");
  EXPECT_THAT(merged, testing::AnyOf("1;4;", "1;3;4;"));

  volume.reset();
  change("5");
  std::unique_ptr<Subscription> watch;
  base::Latch assigned;
  watch = fake->pods()
              .Watch({"/api/v1/configmaps"},
                     [&](const WatchEvent&) {
                       assigned.Wait();
                       watch.reset();
                       journal.Add("ended itself");
                     })
              .value();
  assigned.Open();
  EXPECT_EQ(journal.Await("itself"), merged + "ended itself;");

  EXPECT_TRUE(
      absl::IsInvalidArgument(fake->pods().WatchVolume(pod, "none", [](const auto&) {}).status()));
  volume = fake->pods().WatchVolume(pod, "etc", [](const auto&) {}).value();
  fake.reset();
}

TEST(FakeAgent, AWatchSaysWhenItIsCurrentAndWhatWentDuringAnOutage) {
  const auto fake = FakeAgent::Create({}).value();
  ASSERT_TRUE(fake->Apply(Config("1", "a")).ok() && fake->Start().ok());
  ASSERT_TRUE(fake->Apply(R"({"kind":"ConfigMap","metadata":{"name":"unlabelled"}})").ok());
  Journal journal;
  const auto note = [&](const WatchEvent& event) {
    const char* names[] = {"changed ", "deleted ", "listed", "failed"};
    journal.Add(names[static_cast<int>(event.type)] + event.key);
  };
  for (const char* path :
       {"", "/api/v1", "/api/v1/namespaces/default/configmaps/a", "/api/v1/pods?x"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(fake->pods().Watch({path}, note).status())) << path;
  }
  const auto watch = fake->pods().Watch(
      {.path = "/api/v1/namespaces/default/configmaps", .label_selector = "app=web"}, note);
  journal.Await("listed");
  fake->SetOnline(false);
  journal.Await("failed");
  ASSERT_TRUE(fake->Delete("ConfigMap", "default/a").ok());
  fake->SetOnline(true);
  EXPECT_EQ(journal.Await("a;listed;failed;deleted default/a;listed;"),
            "changed default/a;listed;failed;deleted default/a;listed;");
}

TEST(FakeStream, PlaysTheUserOfAHandler) {
  FakeStream user;
  auto handler = std::async([&stream = user.stream()] {
    stream.OnResize([&](TerminalSize size) { stream.WriteError(absl::StrCat(size.width)); });
    for (char byte = 0; stream.Read(&byte, 1) == 1;) stream.Write({&++byte, 1});
    return stream.Closed();
  });
  user.Resize({80, 24});
  user.Send("HAL");
  EXPECT_TRUE(user.WaitForOutput("IBM"));
  EXPECT_EQ(user.error(), "80");
  user.Disconnect();
  EXPECT_TRUE(handler.get());
}

}  // namespace
}  // namespace mooring::kubelet
