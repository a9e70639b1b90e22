// Statuses, deletions, inputs and their files, in simulated time over an API server in memory.
#include "kubelet/runtime/pod_host.h"

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "base/util/json.h"
#include "gmock/gmock.h"
#include "kube/wire/wire.h"
#include "kubelet/fake/memory_cluster.h"
#include "kubelet/pods/pod_json.h"
#include "testdata/testdata.h"

namespace mooring::kubelet {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;

constexpr char kRunning[] = R"({"phase":"Running"})";
constexpr char kSucceeded[] = R"({"phase":"Succeeded"})";
constexpr char kNeeds[] =
    R"("containers":[{"name":"c","envFrom":[{"configMapRef":{"name":"config"}}],
    "env":[{"name":"IP","valueFrom":{"fieldRef":{"fieldPath":"status.hostIP"}}}]},
    {"name":"private","envFrom":[{"secretRef":{"name":"secret"}}]}],
    "volumes":[{"name":"token","projected":{"sources":[{"serviceAccountToken":{"path":"token"}}]}}])";

class PodHostTest : public testing::Test {
 protected:
  PodHostTest() {
    cluster_.Intercept([this](const kube::Request& request) {
      if (request.method != "GET") writes_.push_back(request.method + " " + request.target);
      const bool refused = refusal_ != 0 && absl::StrContains(request.target, refused_);
      return refused ? kube::ErrorFromReply(refusal_, "no") : absl::OkStatus();
    });
  }

  // Starts the agent anew, as after a power cut.
  void Boot(bool with_node = true) {
    work_.clear();
    node_.reset();
    disk_->PowerCut();
    told_.clear();
    node_.emplace(env_, cluster_, options_);
    if (with_node) node_->node.Set({.ips = {"192.0.2.1"}, .allocatable = {{"cpu", "1"}}});
    work_.push_back(node_->manager().Subscribe([this](const Pod& pod, bool deleted) {
      told_.push_back(absl::StrCat(deleted ? "-" : "+", pod.name, " ", Phase(pod.json)));
    }));
    work_.push_back(
        node_->manager().SubscribeListed([this](const auto& pods, PodListSource source) {
          told_.push_back(
              absl::StrCat(source == PodListSource::kLive ? "live " : "cached ", pods.size()));
        }));
    Settle();
  }
  void Settle() { loop_.RunFor(absl::Seconds(10)); }

  Pod Add(const std::string& name, const std::string& spec = R"("containers":[{"name":"c"}])") {
    Apply(
        absl::StrCat(R"({"kind":"Pod","metadata":{"name":")", name, R"("},"spec":{)", spec, "}}"));
    return ParsePod(Stored(name)).value();
  }
  void Apply(const std::string& json) {
    ASSERT_EQ(cluster_.Apply(json), absl::OkStatus());
    loop_.RunReady();
  }
  void ApplyConfig(const std::string& word) {
    Apply(R"({"kind":"ConfigMap","metadata":{"name":"config"},"data":{"WORD":")" + word + "\"}}");
    Apply(R"({"kind":"Secret","metadata":{"name":"secret"},"stringData":{"KEY":"hunter2"}})");
  }
  void Delete(const std::string& name, int grace) {
    ASSERT_EQ(cluster_.Delete("Pod", "default/" + name, absl::Seconds(grace)), absl::OkStatus());
    loop_.RunReady();
  }
  std::string Stored(const std::string& name) { return cluster_.Get("Pod", "default/" + name); }
  static std::string Phase(const std::string& pod) {
    return base::TextAt(base::ParseJson(pod), "/status/phase");
  }

  template <typename Result, typename Start>
  Result Await(Start start) {
    std::optional<Result> result;
    const base::Handle call = start([&](Result value) { result = std::move(value); });
    EXPECT_TRUE(loop_.RunUntil([&] { return result.has_value(); }, absl::Minutes(1)));
    return result.value_or(absl::UnknownError("no answer"));
  }
  absl::Status Report(const Pod& pod, const std::string& status) {
    return Await<absl::Status>(
        [&](auto done) { return node_->manager().ReportStatus(pod, status, done); });
  }
  absl::Status Finish(const Pod& pod) {
    return Await<absl::Status>([&](auto done) { return node_->manager().Finish(pod, done); });
  }
  absl::StatusOr<ResolvedContainer> Resolve(const Pod& pod, const std::string& container = "c") {
    return Await<absl::StatusOr<ResolvedContainer>>(
        [&](auto done) { return node_->inputs().ResolveContainer(pod, container, {}, done); });
  }
  absl::StatusOr<VolumeFiles> ReadToken(const Pod& pod) {
    return Await<absl::StatusOr<VolumeFiles>>(
        [&](auto done) { return node_->inputs().ReadVolume(pod, "token", {}, done); });
  }

  std::string Waits() {
    std::string text;
    for (const Wait& wait : env_.waits.List())
      absl::StrAppend(&text, wait.reason, ": ", wait.message);
    return text;
  }
  std::vector<std::string> Files(const std::string& directory) {
    return disk_->List("/root/mooring/" + directory).value_or(std::vector<std::string>());
  }

  sim::SimLoop loop_;
  const std::shared_ptr<sim::SimDisk> disk_ = std::make_shared<sim::SimDisk>(loop_);
  base::Env env_{loop_, disk_, nullptr, {}};
  MemoryCluster cluster_{loop_, "node"};
  Options options_{.node_name = "node", .root_dir = "/root"};
  std::vector<std::string> writes_;
  std::string refused_;
  int refusal_ = 0;
  std::optional<PodHost> node_;
  std::vector<std::string> told_;
  std::vector<base::Handle> work_;
};

TEST_F(PodHostTest, AStatusFollowsTheNodesAddress) {
  const Pod pod = Add("web");
  Boot(/*with_node=*/false);
  ASSERT_TRUE(Report(pod, kRunning).ok());
  Settle();
  for (const std::string ip : {"192.0.2.1", "192.0.2.2"}) {
    node_->node.SetLazily([ip] { return NodeFacts{.ips = {ip}}; });
    Settle();
    EXPECT_EQ(base::TextAt(base::ParseJson(Stored("web")), "/status/hostIP"), ip);
  }
}

TEST_F(PodHostTest, TheFirstPodLearnsWhatTheNodeLastWas) {
  const Pod pod = Add("web");
  Boot(/*with_node=*/false);
  for (const std::string ip : {"192.0.2.1", "192.0.2.2"})
    node_->node.SetLazily([ip] { return NodeFacts{.ips = {ip}}; });
  ASSERT_TRUE(Report(pod, kRunning).ok());
  Settle();
  EXPECT_EQ(base::TextAt(base::ParseJson(Stored("web")), "/status/hostIP"), "192.0.2.2");
}

TEST_F(PodHostTest, OnlyTheLatestStatusOfAWeekOfflineIsWrittenAndThenThePodIsDeleted) {
  const Pod pod = Add("web");
  Boot();
  EXPECT_THAT(told_, ElementsAre("+web Pending", "live 1"));
  cluster_.SetOnline(false);
  for (const char* status : {kRunning, kSucceeded}) ASSERT_TRUE(Report(pod, status).ok());
  ASSERT_TRUE(Finish(pod).ok());
  loop_.RunFor(absl::Minutes(1));
  EXPECT_THAT(Waits(), HasSubstr("PodStatusNotDelivered"));
  loop_.Suspend(absl::Hours(24 * 7));
  cluster_.SetOnline(true);
  Settle();
  EXPECT_EQ(Phase(Stored("web")), "Succeeded");
  EXPECT_EQ(writes_.size(), 1U) << "a pod that nobody has deleted stays";

  Delete("web", 30);
  Settle();
  EXPECT_EQ(Stored("web"), "");
  EXPECT_EQ(writes_.size(), 2U);
  EXPECT_EQ(Waits(), "");
}

TEST_F(PodHostTest, AStatusThatComesBeforeTheFirstListIsDeliveredIfItsPodExists) {
  const Pod pod = Add("web");
  cluster_.SetOnline(false);
  Boot();
  ASSERT_TRUE(Report(pod, kRunning).ok() && Report({"default", "other", "1"}, kRunning).ok());
  Settle();
  cluster_.SetOnline(true);
  Settle();
  EXPECT_THAT(writes_, ElementsAre("PATCH /api/v1/namespaces/default/pods/web/status"));
}

TEST_F(PodHostTest, ErrorsTellAGonePodFromAReplacedOneAndFromBadInput) {
  const Pod old = Add("web");
  Boot();
  EXPECT_TRUE(absl::IsInvalidArgument(Report(old, R"({"fase":"Running"})")));
  Delete("web", 0);
  EXPECT_TRUE(absl::IsNotFound(Report(old, kRunning)));
  Add("web");
  EXPECT_TRUE(absl::IsAborted(Report(old, kRunning)));
  EXPECT_TRUE(absl::IsAborted(Resolve(old).status()));
  EXPECT_TRUE(Finish(old).ok());
  Settle();
  EXPECT_THAT(writes_, IsEmpty());
}

TEST_F(PodHostTest, APodThatIsReplacedDuringAnOutageNeverGetsItsPredecessorsStatus) {
  const Pod old = Add("web");
  Boot();
  Delete("web", 30);
  cluster_.SetOnline(false);
  ASSERT_TRUE(Report(old, kSucceeded).ok() && Finish(old).ok());
  Delete("web", 0);
  Add("web");
  cluster_.SetOnline(true);
  Settle();
  EXPECT_EQ(Phase(Stored("web")), "Pending");
  EXPECT_EQ(Waits(), "");
}

TEST_F(PodHostTest, ARefusedStatusShowsAsAWaitAndHoldsUpNeitherOtherPodsNorItsOwnDeletion) {
  const Pod bad = Add("bad"), good = Add("good");
  Boot();
  refused_ = "bad/status";
  refusal_ = 422;
  ASSERT_TRUE(Report(bad, kRunning).ok() && Report(good, kRunning).ok());
  loop_.RunFor(absl::Minutes(10));
  EXPECT_EQ(Phase(Stored("good")), "Running");
  EXPECT_THAT(Waits(), HasSubstr("refuses a pod's status or its deletion: pod default/bad"));
  EXPECT_LT(writes_.size(), 30U);

  Delete("bad", 30);
  ASSERT_TRUE(Finish(bad).ok());
  Settle();
  EXPECT_EQ(Stored("bad"), "");
  EXPECT_EQ(Waits(), "");
}

TEST_F(PodHostTest, EveryKindOfFailedWriteIsTriedAgainAtAModestRate) {
  const Pod pod = Add("web");
  Boot();
  for (const int code : {401, 403, 409, 429, 500, 503}) {
    refused_ = "web";
    refusal_ = code;
    writes_.clear();
    const std::string message = absl::StrCat("after ", code);
    ASSERT_TRUE(Report(pod, R"({"message":")" + message + "\"}").ok());
    loop_.RunFor(absl::Minutes(2));
    EXPECT_LT(writes_.size(), 50U) << code;
    refusal_ = 0;
    loop_.RunFor(absl::Minutes(2));
    EXPECT_THAT(Stored("web"), HasSubstr(message));
    EXPECT_EQ(Waits(), "") << code;
  }
}

TEST_F(PodHostTest, ABootWithNoNetworkGetsThePodsAndTheirStatusesAndDeliversThemLater) {
  options_.persist_pods = true;
  const Pod ended = Add("ended"), gone = Add("gone");
  Boot();
  cluster_.SetOnline(false);
  ASSERT_TRUE(Report(ended, kSucceeded).ok());
  Delete("gone", 0);
  Boot();
  EXPECT_THAT(told_, ElementsAre("+ended Succeeded", "+gone Pending", "cached 2"));
  EXPECT_EQ(disk_->contents().Mode("/root/mooring/pods").value(), 0700);
  for (const std::string& name : Files("pods")) {
    EXPECT_EQ(disk_->contents().Mode("/root/mooring/pods/" + name).value(), 0600);
  }

  told_.clear();
  cluster_.SetOnline(true);
  Settle();
  EXPECT_THAT(told_, ElementsAre("-gone Pending", "live 1", "+ended Succeeded"));
  EXPECT_EQ(Phase(Stored("ended")), "Succeeded");
  Boot();
  EXPECT_EQ(writes_.size(), 1U) << "a restart writes nothing that the server has";
  Delete("ended", 0);
  Settle();
  EXPECT_THAT(Files("pods"), ElementsAre("complete.json"));
}

TEST_F(PodHostTest, ABootWithANetworkReportsAPodThatWasDeletedMeanwhileOnlyAsDeleted) {
  options_.persist_pods = true;
  Add("gone");
  Boot();
  work_.clear();
  node_.reset();
  Delete("gone", 0);
  Boot();
  EXPECT_THAT(told_, ElementsAre("-gone Pending", "live 0"));
}

TEST_F(PodHostTest, APowerCutAtAnyStepOfASaveLeavesTheOldStatusOrTheNew) {
  options_.persist_pods = true;
  const Pod pod = Add("web");
  Boot();
  cluster_.SetOnline(false);
  for (int steps = 0; steps < 8; ++steps) {
    ASSERT_TRUE(Report(pod, kRunning).ok());
    disk_->HaltAfter(steps);
    ASSERT_TRUE(Report(pod, R"({"phase":"Unknown"})").ok());
    const bool saved = !disk_->halted();
    disk_->PowerCut(sim::SimDisk::Loss::kRandom);
    Boot();
    ASSERT_EQ(told_.size(), 2U);
    EXPECT_TRUE(told_[0] == "+web Unknown" || (!saved && told_[0] == "+web Running")) << steps;
    EXPECT_EQ(Files("pods").size(), 3U);
  }
}

TEST_F(PodHostTest, ADamagedFileOrAnotherNodesPodsGiveNoCachedListThatCouldKillARealPod) {
  options_.persist_pods = true;
  const Pod damaged = Add("damaged");
  Add("whole");
  Boot();
  disk_->Put("/root/mooring/pods/" + damaged.uid + ".pod.json", "{\"version\":1,");
  cluster_.SetOnline(false);
  for (int boot = 0; boot < 2; ++boot) {
    Boot();
    EXPECT_THAT(told_, ElementsAre("+whole Pending"));
  }
  options_.node_name = "renamed";
  Boot();
  EXPECT_THAT(told_, IsEmpty());
}

TEST_F(PodHostTest, AFullDiskOrAPodOverTheLimitShowsAsAWaitAndDelaysNoStatus) {
  options_.persist_pods = true;
  const Pod pod = Add("web");
  Boot();
  disk_->set_full(true);
  ASSERT_TRUE(Report(pod, kRunning).ok());
  Settle();
  EXPECT_EQ(Phase(Stored("web")), "Running");
  EXPECT_THAT(Waits(), HasSubstr("PodsNotSaved"));
  disk_->set_full(false);
  loop_.RunFor(absl::Seconds(30));
  EXPECT_EQ(Waits(), "");

  RecordStore store(env_, "/other", [](const auto&) {});
  store.Put("large", std::string(RecordStore::kMaxRecordBytes + 1, 'x'));
  Settle();
  EXPECT_THAT(Waits(), HasSubstr("large would pass the limit of 8 MiB"));
  store.Erase("large");
  Settle();
  EXPECT_EQ(Waits(), "");
}

TEST_F(PodHostTest, InputsFollowTheClusterAndLastThroughAnOutage) {
  const Pod pod = Add("web", kNeeds);
  Boot();
  EXPECT_EQ(Resolve(pod).status(),
            absl::FailedPreconditionError("ConfigMap default/config does not exist"));
  ApplyConfig("one");
  EXPECT_THAT(Resolve(pod).value().env, Contains(Pair("WORD", "one")));
  cluster_.SetOnline(false);
  ApplyConfig("two");
  loop_.RunFor(absl::Minutes(1));
  EXPECT_THAT(Resolve(pod, "private").value().env, Contains(Pair("KEY", "hunter2")));
  EXPECT_THAT(Resolve(pod).value().env, Contains(Pair("WORD", "one")));
  cluster_.SetOnline(true);
  Settle();
  EXPECT_THAT(Resolve(pod).value().env, Contains(Pair("WORD", "two")));
  EXPECT_EQ(Waits(), "");
  EXPECT_THAT(disk_->List("/root").status().ToString(), HasSubstr("NOT_FOUND"));
}

TEST_F(PodHostTest, AnInputThatIsForbiddenIsNamedByTheErrorAndByAWaitThatEndsWithItsPod) {
  const Pod pod = Add("web", kNeeds);
  refused_ = "configmaps";
  refusal_ = 403;
  Boot();
  const absl::Status error = Resolve(pod).status();
  EXPECT_TRUE(absl::IsDeadlineExceeded(error));
  EXPECT_THAT(error.ToString(),
              HasSubstr("after 30s, ConfigMap default/config has not been read: "));
  Settle();
  EXPECT_THAT(Waits(), HasSubstr("PodInputUnavailable"));
  Delete("web", 0);
  Settle();
  EXPECT_EQ(Waits(), "");
}

TEST_F(PodHostTest, ATokenIsReplacedBeforeItExpiresEvenIfTheClockIsSetBackOrTheMachineSleeps) {
  const Pod pod = Add("web", kNeeds);
  Boot();
  std::vector<std::string> tokens;
  work_.push_back(node_->inputs()
                      .WatchVolume(pod, "token",
                                   [&](const absl::StatusOr<VolumeFiles>& files) {
                                     tokens.push_back(files.ok() ? files->at(0).content : "gone");
                                   })
                      .value());
  loop_.RunFor(absl::Minutes(47));
  EXPECT_EQ(tokens.size(), 1U);
  loop_.RunFor(absl::Minutes(2));
  EXPECT_EQ(tokens.size(), 2U);
  loop_.StepWall(-absl::Hours(100));
  loop_.RunFor(absl::Minutes(49));
  EXPECT_EQ(tokens.size(), 3U);
  loop_.Suspend(absl::Hours(2));
  loop_.RunFor(absl::Seconds(31));
  EXPECT_EQ(tokens.size(), 4U);

  Delete("web", 0);
  writes_.clear();
  loop_.RunFor(absl::Hours(2));
  EXPECT_EQ(tokens.back(), "gone");
  EXPECT_THAT(writes_, IsEmpty());
}

TEST_F(PodHostTest, SecretsReachTheDiskOnlyOnRequestAndLeaveItWithTheRequest) {
  options_.persist_pods = true;
  ApplyConfig("kept");
  const Pod pod = Add("web", kNeeds);
  const auto save_and_boot_offline = [&] {
    cluster_.SetOnline(true);
    Boot();
    cluster_.SetOnline(false);
    Boot(/*with_node=*/false);
  };
  save_and_boot_offline();
  EXPECT_THAT(Resolve(pod).value().env, ElementsAre(Pair("IP", "192.0.2.1"), Pair("WORD", "kept")));
  EXPECT_TRUE(absl::IsDeadlineExceeded(Resolve(pod, "private").status()));
  EXPECT_THAT(Files("pod-secrets"), IsEmpty());
  for (const std::string& name : Files("pod-inputs")) {
    const std::string text = disk_->Read("/root/mooring/pod-inputs/" + name).value();
    EXPECT_THAT(text, Not(testing::AnyOf(HasSubstr("Secret"), HasSubstr("token"))));
  }

  options_.persist_pod_secrets = true;
  save_and_boot_offline();
  loop_.Suspend(absl::Hours(1000));
  EXPECT_THAT(Resolve(pod, "private").value().env, ElementsAre(Pair("KEY", "hunter2")));
  EXPECT_THAT(ReadToken(pod).value().at(0).content, HasSubstr("fake-token"));

  options_.persist_pod_secrets = false;
  Boot();
  EXPECT_THAT(Files("pod-secrets"), IsEmpty());
  Delete("web", 0);
  cluster_.SetOnline(true);
  Boot();
  EXPECT_THAT(Files("pod-inputs"), IsEmpty());
}

TEST_F(PodHostTest, TheFilesOfFormatVersionOneOpenWhole) {
  const std::filesystem::path fixture = testdata::Path("pods-v1");
  for (const auto& file : std::filesystem::recursive_directory_iterator(fixture)) {
    const std::string name = file.path().lexically_relative(fixture);
    if (file.is_regular_file())
      disk_->Put("/root/mooring/" + name, testdata::Read("pods-v1/" + name));
  }
  options_ = {.node_name = "fixture-cpp", .root_dir = "/root"};
  options_.persist_pods = options_.persist_pod_secrets = true;
  cluster_.SetOnline(false);
  Boot(/*with_node=*/false);
  ASSERT_THAT(told_, ElementsAre("+ended Succeeded", "+web Running", "cached 2"));
  const Pod web = node_->source.pods().at("default/web");
  EXPECT_THAT(Resolve(web, "main").value().env,
              testing::IsSupersetOf({Pair("WORD", "kept"), Pair("KEY", "throwaway"),
                                     Pair("KUBERNETES_SERVICE_PORT", "443")}));
  EXPECT_THAT(Resolve(web, "main").value().env.at("HOST"), Not(IsEmpty()));
  EXPECT_THAT(ReadToken(web).value().at(0).content, testing::StartsWith("eyJ"));
}

}  // namespace
}  // namespace mooring::kubelet
