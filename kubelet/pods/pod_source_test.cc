#include "kubelet/pods/pod_source.h"

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/event/testing/sim_loop.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/testing/scripted_client.h"
#include "kubelet/pods/pod_json.h"

namespace mooring::kubelet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string PodJson(const std::string& name, const std::string& uid, int version = 1) {
  return absl::StrCat(R"({"metadata":{"namespace":"ns","name":")", name, R"(","uid":")", uid,
                      R"(","resourceVersion":")", version, R"("}})");
}

class PodSourceTest : public testing::Test {
 protected:
  sim::ScriptedClient::Sent& Request(const std::string& text) {
    if (!loop_.RunUntil([&] { return client_.Find(text) != nullptr; }, absl::Minutes(1))) {
      throw std::runtime_error("no request with " + text);
    }
    return *client_.Find(text);
  }

  void AnswerList(const std::vector<std::string>& pods, int version = 10) {
    sim::ScriptedClient::Sent& list = Request("limit=");
    list.Data(absl::StrCat(R"({"kind":"PodList","metadata":{"resourceVersion":")", version,
                           R"("},"items":[)", absl::StrJoin(pods, ","), "]}"));
    list.End();
    Request("watch=true").Data("");
  }

  void SendEvent(const std::string& type, const std::string& pod) {
    Request("watch=true").Data(absl::StrCat(R"({"type":")", type, R"(","object":)", pod, "}\n"));
  }

  absl::StatusOr<PodList> List(const std::function<void()>& meanwhile = [] {}) {
    std::optional<absl::StatusOr<PodList>> answer;
    const base::Handle call = source_.List([&](const auto& list) { answer = list; });
    meanwhile();
    EXPECT_TRUE(loop_.RunUntil([&] { return answer.has_value(); }, absl::Seconds(5)));
    return answer.value_or(absl::UnknownError("no answer"));
  }

  sim::SimLoop loop_;
  base::Env env_{loop_, nullptr, nullptr, {}};
  sim::ScriptedClient client_;
  PodSource source_{env_, client_, "node"};
};

TEST_F(PodSourceTest, TheWatchStartsOnFirstUseAndAsksOnlyForThisNodesPods) {
  loop_.RunFor(absl::Minutes(1));
  EXPECT_TRUE(client_.sent.empty());
  const PodList list = List([&] { AnswerList({PodJson("a", "1"), PodJson("b", "2")}); }).value();
  EXPECT_THAT(client_.sent.front()->request.target, HasSubstr("spec.nodeName%3Dnode"));
  EXPECT_EQ(ParsePodList(*list.json).value().size(), 2U);
  EXPECT_FALSE(list.stale);
}

TEST_F(PodSourceTest, NotKnowingThePodsIsAnErrorAndNotAnEmptyList) {
  EXPECT_THAT(List().status().ToString(), HasSubstr("not known after 5s"));
  const auto refuse = [&] { Request("limit=").End(absl::PermissionDeniedError("forbidden")); };
  EXPECT_THAT(List(refuse).status().ToString(), HasSubstr("forbidden"));
}

TEST_F(PodSourceTest, ReadersShareOneListUntilAPodChanges) {
  const PodList first = List([&] { AnswerList({PodJson("a", "1")}); }).value();
  EXPECT_EQ(List().value().json, first.json);
  SendEvent("DELETED", PodJson("a", "1", 11));
  EXPECT_TRUE(ParsePodList(*List().value().json).value().empty());
  EXPECT_EQ(first.json.use_count(), 1) << "the source keeps no list of its own";
}

TEST_F(PodSourceTest, SubscribersLearnOfChangesThatOnlyANewListShows) {
  std::vector<std::string> events;
  const base::Handle subscription = source_.Subscribe([&](const Pod& pod, bool deleted) {
    events.push_back(absl::StrCat(deleted ? "-" : "+", pod.name, pod.uid));
  });
  AnswerList({PodJson("same", "1"), PodJson("replaced", "2"), PodJson("gone", "3")});
  SendEvent("ADDED", PodJson("brief", "4", 11));
  SendEvent("DELETED", PodJson("brief", "4", 12));
  Request("watch=true").End(absl::OutOfRangeError("expired"));
  AnswerList({PodJson("same", "1"), PodJson("replaced", "5")}, 20);
  EXPECT_THAT(events, ElementsAre("+same1", "+replaced2", "+gone3", "+brief4", "-brief4",
                                  "-replaced2", "+replaced5", "-gone3"));
}

TEST_F(PodSourceTest, DuringAnOutageTheListIsStaleAndThereIsAWait) {
  ASSERT_TRUE(List([&] { AnswerList({PodJson("a", "1")}); }).ok());
  for (int i = 0; i < 450; ++i) {
    while (auto* request = client_.Find("")) request->End(absl::InternalError("broken"));
    loop_.RunFor(absl::Milliseconds(100));
  }
  EXPECT_TRUE(List().value().stale);
  ASSERT_EQ(env_.waits.List().size(), 1U);
  EXPECT_EQ(env_.waits.List()[0].reason, "WatchNotCurrent");
}

}  // namespace
}  // namespace mooring::kubelet
