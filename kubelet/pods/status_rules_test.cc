#include "kubelet/pods/status_rules.h"

#include <string>

#include "base/util/json.h"
#include "gmock/gmock.h"
#include "kubelet/pods/pod_checks.h"

namespace mooring::kubelet {
namespace {

using base::ParseJson;
using base::TextAt;
using testing::HasSubstr;

const absl::Time kNoon = absl::FromUnixSeconds(1'893'499'200);  // 2030-01-01T12:00:00Z.

std::string PodWith(const std::string& status, const std::string& metadata = "{}") {
  return R"({"metadata":)" + metadata + R"(,"status":)" + status + "}";
}

TEST(PodChecks, ABadStatusIsRefusedWithTheNameOfItsField) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "status is not JSON"},
      {"[]", "status must be an object"},
      {R"({"Phase":"Running"})", R"(status has no field "Phase"; its fields are)"},
      {R"({"phase":"running"})", R"(status.phase is "running", and must be one of Pending, )"},
      {R"({"podIP":"10.0.0"})", "status.podIP is not an IP address"},
      {R"({"startTime":"2030-01-01 12:00"})", "status.startTime is not a time"},
      {R"({"startTime":"infinite-future"})", "status.startTime is not a time"},
      {R"({"conditions":{}})", "status.conditions must be a list"},
      {R"({"conditions":[{"type":"Ready","status":true}]})", "[0].status must be a string"},
      {R"({"conditions":[{"type":"Ready"}]})", "status.conditions[0] has no status"},
      {R"({"conditions":[null]})", "status.conditions[0] must be an object"},
      {R"({"containerStatuses":[{"name":"a"},{"name":"a"}]})", R"([1] repeats "a")"},
      {R"({"containerStatuses":[{"ready":true}]})", "[0] has no name"},
      {R"({"containerStatuses":[{"name":"a","state":{"terminated":{"exitcode":1}}}]})",
       R"(status.containerStatuses[0].state.terminated has no field "exitcode")"},
      {R"({"containerStatuses":[{"name":"a","state":{"running":{},"waiting":{}}}]})",
       "only one of"},
      {R"({"containerStatuses":[{"name":"a","restartCount":4294967296}]})", "must be an int32"},
      {R"({"resources":{"limits":{"cpu":"lots"}}})", R"(limits["cpu"] is not a quantity)"},
      {R"({"\u001b[2J":1})", R"(no field "\x1b[2J")"},
  };
  for (const auto& [status, message] : cases) {
    const absl::Status error = CheckPodStatus(status);
    EXPECT_TRUE(absl::IsInvalidArgument(error)) << status;
    EXPECT_THAT(error.ToString(), HasSubstr(message));
  }
  EXPECT_THAT(CheckPodStatus(std::string(kMaxPodStatusBytes + 1, ' ')).ToString(),
              HasSubstr("256 KiB"));
  EXPECT_EQ(
      CheckPodStatus(R"({"phase":"Running","podIP":"","startTime":null,"podIPs":[{"ip":"::1"}],
      "containerStatuses":[{"name":"a","lastState":{},"allocatedResources":{"cpu":1,"memory":"1Gi"},
      "state":{"running":{"startedAt":"2030-01-01T13:00:00.5+01:00"},"waiting":null}}]})"),
      absl::OkStatus());
}

TEST(PodChecks, AnIdentityMustBeSafeInAUrlAndAsAFileName) {
  EXPECT_TRUE(CheckPodIdentity({"ns", "web.1", "0a-1b"}).ok());
  for (const Pod& pod : {Pod{"", "a", "1"}, Pod{"ns", "a/status", "1"}, Pod{"ns", "..", "1"},
                         Pod{"ns", "a", "../1"}, Pod{"ns", "a", ""}}) {
    EXPECT_TRUE(absl::IsInvalidArgument(CheckPodIdentity(pod))) << pod.name << " " << pod.uid;
  }
}

TEST(StatusRules, AStatusThatTheServerHasInItsOwnFormNeedsNoWrite) {
  const Declaration declared = Declare({}, R"({"phase":"Running","podIP":"10.0.0.1",
      "conditions":[{"type":"Ready","status":"True"}],"containerStatuses":[{"name":"a",
      "state":{"running":{"startedAt":"2030-01-01T13:00:00.5+01:00"}}}]})",
                                       "", kNoon);
  const std::string stored = PodWith(R"({"phase":"Running","qosClass":"BestEffort",
      "podIP":"10.0.0.1","podIPs":[{"ip":"10.0.0.1"}],"startTime":"2030-01-01T12:00:00Z",
      "conditions":[{"type":"PodScheduled","status":"True"},{"type":"Ready","status":"True",
        "lastProbeTime":null,"lastTransitionTime":"2030-01-01T12:00:00Z"}],
      "containerStatuses":[{"name":"a","ready":false,"restartCount":0,"image":"","imageID":"",
        "lastState":{},"state":{"running":{"startedAt":"2030-01-01T12:00:00Z"}}}]})");
  EXPECT_EQ(StatusChanges(stored, declared, {}), "");
  EXPECT_EQ(WithDeclaredStatus(stored, declared), stored);
  EXPECT_EQ(ParseJson(StatusChanges(stored, declared, {"192.0.2.1"})),
            ParseJson(R"({"hostIP":"192.0.2.1","hostIPs":[{"ip":"192.0.2.1"}]})"));
}

TEST(StatusRules, AHostAddressThatIsDeclaredWinsOverTheNodes) {
  const std::string pod = PodWith(R"({"hostIP":"192.0.2.1"})");
  const Declaration declared = Declare({}, R"({"hostIP":"192.0.2.9"})", pod, absl::UnixEpoch());
  EXPECT_EQ(base::TextAt(ParseJson(StatusChanges(pod, declared, {"192.0.2.2"})), "/hostIP"),
            "192.0.2.9");
}

TEST(StatusRules, ADeclarationRemovesWhatTheRuntimeLeavesOutAndKeepsWhatOthersHaveSet) {
  const std::string stored =
      PodWith(R"({"phase":"Pending","message":"pulling","qosClass":"Burstable",
      "startTime":"2029-01-01T00:00:00Z","resourceClaimStatuses":[{"name":"gpu"}],
      "conditions":[{"type":"example.com/gate","status":"True"},{"type":"Initialized","status":"False"},
                    {"type":"example.com/own","status":"True"}]})");
  Declaration declared =
      Declare({}, R"({"conditions":[{"type":"example.com/own","status":"True"}]})", stored, kNoon);
  declared = Declare(declared, R"({"phase":"Running"})", stored, kNoon);
  EXPECT_EQ(ParseJson(StatusChanges(stored, declared, {})), ParseJson(R"({"phase":"Running",
      "message":null,"conditions":[{"type":"example.com/gate","status":"True"}]})"));
}

TEST(StatusRules, AConditionsTimeIsThatOfItsLastChangeHoweverLateItIsDelivered) {
  Declaration declared;
  const auto declare = [&](const std::string& ready, int hours) {
    declared = Declare(declared, R"({"conditions":[{"type":"Ready","status":")" + ready + R"("}]})",
                       "", kNoon + absl::Hours(hours));
    return TextAt(ParseJson(declared.status), "/conditions/0/lastTransitionTime");
  };
  EXPECT_EQ(declare("True", 0), "2030-01-01T12:00:00Z");
  EXPECT_EQ(declare("True", 1), "2030-01-01T12:00:00Z");
  EXPECT_EQ(declare("False", 2), "2030-01-01T14:00:00Z");
  EXPECT_EQ(TextAt(ParseJson(declared.status), "/startTime"), "2030-01-01T12:00:00Z");
}

TEST(StatusRules, APodThatHasEndedKeepsItsPhase) {
  const std::string stored = PodWith(R"({"phase":"Failed"})");
  const Declaration declared = Declare({}, R"({"phase":"Running"})", stored, kNoon);
  EXPECT_TRUE(HasEnded(WithDeclaredStatus(stored, declared)));
}

TEST(StatusRules, ADeletedPodThatIsFinishedWithNoOutcomeFails) {
  Declaration declared =
      Declare({}, R"({"phase":"Running","conditions":[{"type":"Ready","status":"True"}],
      "containerStatuses":[{"name":"a","ready":true,"state":{"running":{}}}]})",
              "", kNoon);
  declared.finished = true;
  EXPECT_FALSE(HasEnded(WithDeclaredStatus(PodWith("{}"), declared)));

  const std::string ended = WithDeclaredStatus(
      PodWith("{}", R"({"deletionTimestamp":"2030-01-01T12:00:00Z"})"), declared);
  EXPECT_EQ(TextAt(ParseJson(ended), "/status/phase"), "Failed");
  EXPECT_EQ(TextAt(ParseJson(ended), "/status/conditions/0/status"), "False");
  EXPECT_EQ(TextAt(ParseJson(ended), "/status/containerStatuses/0/state/terminated/reason"),
            "ContainerStatusUnknown");
  EXPECT_EQ(StatusChanges(ended, declared, {}), "");
}

}  // namespace
}  // namespace mooring::kubelet
