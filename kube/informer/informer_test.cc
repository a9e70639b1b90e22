#include "kube/informer/informer.h"

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/event/testing/sim_loop.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/informer/restore_detector.h"
#include "kube/testing/scripted_client.h"
#include "kube/wire/wire.h"

namespace mooring::kube {
namespace {

using absl::Seconds;
using testing::HasSubstr;
using Sent = sim::ScriptedClient::Sent;
using Versions = std::map<std::string, int>;  // The resource version of each object, by name.

// These tell the kinds of request apart.
constexpr char kList[] = "limit=";
constexpr char kWatch[] = "watch=true";
constexpr char kProbe[] = "limit=250&fieldSelector=metadata.name%3Dnone&labelSelector=";
constexpr char kCacheProbe[] = "?resourceVersion=0";

std::string Object(const std::string& name, int version) {
  api::AnyObject object;
  object.mutable_metadata()->set_name(name);
  object.mutable_metadata()->set_resource_version(absl::StrCat(version));
  return object.SerializeAsString();
}

std::string Page(int version, const Versions& objects = {}, const std::string& next = "") {
  api::AnyList list;
  list.mutable_metadata()->set_resource_version(absl::StrCat(version));
  list.mutable_metadata()->set_continue_token(next);
  for (const auto& [name, its_version] : objects) list.add_items(Object(name, its_version));
  return Encode(kNodes, list);
}

std::string Event(const char* type, const std::string& name, int version) {
  api::WatchEvent event;
  event.set_type(type);
  event.mutable_object()->set_raw(Wrap("v1", "Node", Object(name, version)));
  return std::string(3, '\0') + static_cast<char>(event.ByteSizeLong()) + event.SerializeAsString();
}

class InformerTest : public testing::Test {
 protected:
  void Start(bool watch_while_listing = false) {
    Informer<api::AnyObject>::Callbacks callbacks;
    callbacks.changed = [this](const std::string& name, const api::AnyObject& object) {
      known_[name] = std::stoi(object.metadata().resource_version());
      ++changes_;
    };
    callbacks.deleted = [this](const std::string& name, const auto*) { known_.erase(name); };
    informer_.emplace(
        env_, client_,
        ReflectOptions{.resource = kNodes, .watch_while_listing = watch_while_listing}, callbacks);
  }

  // Runs until there is such a request.
  Sent& Next(const std::string& text, absl::Duration limit = Seconds(6)) {
    if (client_.Find(text) == nullptr &&
        !loop_.RunUntil([&] { return client_.Find(text) != nullptr; }, limit)) {
      throw std::runtime_error("no request with " + text);
    }
    return *client_.Find(text);
  }

  void Answer(const std::string& text, const std::string& body, absl::Duration limit = Seconds(6)) {
    Sent& sent = Next(text, limit);
    sent.Data(body);
    sent.End();
  }

  Sent& OpenWatch(int version) {
    Sent& watch = Next(absl::StrCat("Bookmarks=true&resourceVersion=", version, "&"));
    watch.Data("");
    return watch;
  }

  // Leaves the informer watching from version 100.
  Sent& Sync() {
    Start();
    Answer(kList, Page(100, {{"a", 90}, {"b", 91}}));
    return OpenWatch(100);
  }

  void Heartbeat(int version) { client_.lease_versions().Emit(absl::StrCat(version)); }

  std::string Waiting() const {
    const std::vector<Wait> waits = env_.waits.List();
    return waits.empty() ? "" : waits.front().reason + ": " + waits.front().message;
  }

  sim::SimLoop loop_;
  base::Env env_{loop_, nullptr, nullptr, {}};
  sim::ScriptedClient client_;
  Versions known_;
  int changes_ = 0;
  std::optional<Informer<api::AnyObject>> informer_;
};

class Paused : public InformerTest {
 protected:
  bool Resume(const std::string& name, int version) {
    api::AnyObject reply;
    reply.ParseFromString(Object(name, version));
    return informer_->Resume(name, &reply);
  }
};

TEST_F(Paused, TheReplyTakesThePlaceOfTheEvent) {
  const Sent& watch = Sync();
  informer_->Pause();
  EXPECT_FALSE(watch.open);
  loop_.RunFor(absl::Milliseconds(500));
  EXPECT_EQ(client_.Find(kWatch), nullptr);
  EXPECT_TRUE(Resume("a", 120));
  EXPECT_EQ(known_["a"], 120);
  OpenWatch(120).Data(Event("MODIFIED", "a", 121));
  EXPECT_EQ(known_["a"], 121);
}

TEST_F(Paused, ANewObjectIsListedOnceMoreAndItsDeletionIsNoticed) {
  Start();
  Answer(kList, Page(100));
  informer_->Pause();
  EXPECT_TRUE(Resume("new", 101));
  EXPECT_EQ(known_, (Versions{{"new", 101}}));
  Answer(kList, Page(105));
  EXPECT_EQ(known_, Versions());
  OpenWatch(105);
}

TEST_F(Paused, NothingIsSkippedAfterAFailureAnOldReplyOrALateOne) {
  Sent* watch = &Sync();
  int version = 100;
  const auto pause = [&] {
    watch->Data(Event("BOOKMARK", "", ++version));
    informer_->Pause();
    ASSERT_FALSE(watch->open);
  };
  pause();
  EXPECT_FALSE(informer_->Resume("a", nullptr));
  watch = &OpenWatch(version);
  pause();
  EXPECT_FALSE(Resume("a", 95));
  watch = &OpenWatch(version);
  pause();
  OpenWatch(version);
  EXPECT_FALSE(Resume("a", 200));
  EXPECT_EQ(known_["a"], 90);
}

TEST_F(Paused, AWatchThatHasBroughtNothingLatelyStaysOpen) {
  Sync();
  informer_->Pause();
  ASSERT_TRUE(Resume("a", 120));
  Sent& watch = OpenWatch(120);
  informer_->Pause();
  EXPECT_TRUE(watch.open) << "a reply does not show that the watch works";

  watch.Data(Event("BOOKMARK", "", 121));
  loop_.RunFor(Seconds(80));
  informer_->Pause();
  EXPECT_TRUE(watch.open);
  EXPECT_FALSE(Resume("a", 130));
}

TEST_F(InformerTest, ListsInPagesAndThenFollowsTheWatch) {
  Start();
  Answer(kList, Page(100, {{"a", 90}}, "more"));
  EXPECT_FALSE(informer_->synced());
  Answer("continue=more", Page(100, {{"b", 91}}));
  EXPECT_TRUE(informer_->synced());
  OpenWatch(100).Data(Event("MODIFIED", "a", 101) + Event("DELETED", "b", 102));
  EXPECT_EQ(known_, (Versions{{"a", 101}}));
}

TEST_F(InformerTest, AListShowsWhatWasDeletedWhileNoWatchWasOpen) {
  Sync().End(absl::OutOfRangeError("expired"));
  Answer(kList, Page(200, {{"b", 150}}));
  EXPECT_EQ(known_, (Versions{{"b", 150}}));
}

TEST_F(InformerTest, AnUndecodableObjectIsNotTakenForDeleted) {
  Sync().End(absl::OutOfRangeError("expired"));
  api::AnyList list;
  list.mutable_metadata()->set_resource_version("200");
  list.add_items("\xff");
  Answer(kList, Encode(kNodes, list));
  EXPECT_EQ(known_.size(), 2);
}

TEST_F(InformerTest, AWatchThatEndsAsPlannedResumesFromItsBookmark) {
  Sent& watch = Sync();
  watch.Data(Event("BOOKMARK", "", 120));
  const std::string& target = watch.request.target;
  loop_.RunFor(Seconds(std::stoi(target.substr(target.rfind('=') + 1))));
  watch.End();
  OpenWatch(120);
  EXPECT_EQ(changes_, 2);
}

TEST_F(InformerTest, ChangesOvertakeALongListAndAreNotUndoneByIt) {
  Start(/*watch_while_listing=*/true);
  const std::string page = Page(100, {{"a", 90}, {"y", 91}, {"z", 92}});
  const size_t cut = page.find('y');
  Next(kList).Data(page.substr(0, cut));
  OpenWatch(100).Data(Event("ADDED", "new", 101) + Event("MODIFIED", "y", 102) +
                      Event("DELETED", "z", 103));
  const Versions expected = {{"a", 90}, {"new", 101}, {"y", 102}};
  EXPECT_EQ(known_, expected);
  Answer(kList, page.substr(cut));
  EXPECT_EQ(known_, expected);
  loop_.RunFor(absl::Minutes(2));
  EXPECT_EQ(Waiting(), "");
}

TEST_F(InformerTest, APageThatIsCutShortIsReadAgainInSmallerPages) {
  Start();
  const std::string page = Page(100, {{"a", 1}, {"b", 2}, {"c", 3}, {"d", 4}, {"z", 5}});
  Next(kList).Data(page.substr(0, page.find('z')));
  Next(kList).End(absl::UnavailableError("the stream was reset"));
  Answer("limit=2&resourceVersionMatch=Exact&resourceVersion=100",
         Page(100, {{"a", 1}, {"b", 2}}, "more"));
  Answer("limit=4&continue=more", Page(100, {{"c", 3}, {"d", 4}, {"z", 5}}));
  EXPECT_TRUE(informer_->synced());
  EXPECT_EQ(known_.size(), 5);
  EXPECT_EQ(changes_, 5);
}

TEST_F(InformerTest, ASlowListShowsNoWaitWhileItMakesProgress) {
  Start();
  Sent& list = Next(kList);
  for (const char byte : Page(100, {{"a", 90}})) {
    loop_.RunFor(Seconds(15));
    list.Data({&byte, 1});
    ASSERT_EQ(Waiting(), "");
  }
  list.End();
  EXPECT_TRUE(informer_->synced());
}

TEST_F(InformerTest, AListThatStopsIsNamedAndRetried) {
  Start();
  for (int attempt = 0; attempt < 2; ++attempt) {
    Next(kList).Data("k8s");
    loop_.RunFor(Seconds(20));
  }
  EXPECT_THAT(Waiting(), HasSubstr("WatchNotCurrent: the watch of Nodes has not worked for 30s: "
                                   "the server stopped sending the list"));
  Answer(kList, Page(100));
  EXPECT_EQ(Waiting(), "");
}

TEST_F(InformerTest, AWatchThatNeverWorksIsNamedWhateverTheError) {
  for (const absl::Status& error :
       {absl::PermissionDeniedError("forbidden"), absl::InternalError("broken"),
        absl::UnavailableError("reset"), absl::OutOfRangeError("expired"),
        absl::DataLossError("garbled"), absl::OkStatus()}) {
    SCOPED_TRACE(error);
    Sync();
    loop_.RunFor(Seconds(10));
    const base::MonoTime start = loop_.Mono();
    for (; loop_.Mono() - start < Seconds(90); loop_.RunFor(absl::Milliseconds(100))) {
      if (client_.Find(kList) != nullptr) Answer(kList, Page(100, {{"a", 90}}));
      if (Sent* watch = client_.Find(kWatch)) {
        watch->Data("");
        watch->End(error);
      }
      if (loop_.Mono() - start < Seconds(30)) ASSERT_EQ(Waiting(), "");
      if (loop_.Mono() - start < Seconds(36)) continue;
      ASSERT_THAT(Waiting(), HasSubstr(error.ok() ? "at once" : std::string(error.message())));
    }
    loop_.RunFor(Seconds(5));
    if (client_.Find(kList) != nullptr) Answer(kList, Page(100));
    OpenWatch(100);
    loop_.RunFor(Seconds(5));
    EXPECT_EQ(Waiting(), "");
  }
}

TEST_F(InformerTest, WithoutACredentialItLeavesTheWaitToOthers) {
  Start();
  for (int attempt = 0; attempt < 30; ++attempt)
    Next(kList).End(absl::FailedPreconditionError("there is no credential yet"));
  EXPECT_EQ(Waiting(), "");
}

TEST_F(InformerTest, HeartbeatsReplaceProbesAndTheListAfterABrokenWatch) {
  Sent& watch = Sync();
  for (int version = 101; version < 120; ++version) {
    Heartbeat(version);
    loop_.RunFor(Seconds(11));
  }
  watch.End(absl::UnavailableError("reset"));
  OpenWatch(100);
  EXPECT_EQ(client_.sent.size(), 3);
}

TEST_F(InformerTest, WithoutHeartbeatsAWatchThatEndsEarlyLeadsToAList) {
  Sync().End();
  Answer(kList, Page(500, {{"restored", 7}}));
  EXPECT_EQ(known_, (Versions{{"restored", 7}}));
}

TEST_F(InformerTest, ALeaseThatGoesBackwardsRevealsARestoreEvenIfEtcdHasCaughtUp) {
  const Sent& watch = Sync();
  Heartbeat(110);
  Heartbeat(50);
  EXPECT_FALSE(watch.open);
  Answer(kCacheProbe, Page(500));
  Answer(kList, Page(500, {{"a", 40}}));
  OpenWatch(500);
  EXPECT_EQ(known_, (Versions{{"a", 40}}));
}

TEST_F(InformerTest, AHeartbeatOlderThanTheWatchIsCheckedWithAProbe) {
  const Sent& watch = Sync();
  Heartbeat(10);
  Heartbeat(11);
  Answer(kProbe, Page(100), Seconds(1));  // Leases are in another etcd.
  EXPECT_TRUE(watch.open);
  Heartbeat(12);
  Answer(kProbe, Page(12), Seconds(1));
  EXPECT_FALSE(watch.open);
}

TEST_F(InformerTest, AHeartbeatThatFallsBehindTheWatchNeedsNoProbe) {
  Sent& watch = Sync();
  Heartbeat(101);
  watch.Data(Event("MODIFIED", "a", 110));
  loop_.RunFor(Seconds(5));
  Heartbeat(102);
  EXPECT_FALSE(watch.open);
}

TEST_F(InformerTest, ItPollsWhileTheServersCacheIsAheadOfARestoredEtcd) {
  Sync();
  Answer(kProbe, Page(50), RestoreDetector::kProbeInterval);
  for (int version = 50; version < 60; ++version) {
    Answer(kCacheProbe, Page(100), Seconds(10));
    Answer(kList, Page(version, {{"a", version}}));
    loop_.RunFor(Seconds(1));
    EXPECT_EQ(known_, (Versions{{"a", version}}));
    EXPECT_EQ(client_.Find(kWatch), nullptr);
    EXPECT_EQ(Waiting(), "");
  }
  Answer(kCacheProbe, Page(60), Seconds(10));
  Answer(kList, Page(60));
  OpenWatch(60);
}

}  // namespace
}  // namespace mooring::kube
