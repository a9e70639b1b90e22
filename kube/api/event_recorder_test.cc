#include "kube/api/event_recorder.h"

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/event/testing/sim_loop.h"
#include "gtest/gtest.h"
#include "kube/api/api.h"
#include "kube/testing/scripted_client.h"
#include "proto/event.pb.h"

namespace mooring::kube {
namespace {

class EventRecorderTest : public testing::Test {
 protected:
  // Answers every write with `status` until the recorder is quiet or `limit` writes have come.
  std::vector<api::Event> Serve(const absl::Status& status = absl::OkStatus(), size_t limit = 999) {
    std::vector<api::Event> events;
    while (events.size() < limit &&
           loop_.RunUntil([&] { return client_.Find("events") != nullptr; }, absl::Seconds(10))) {
      EXPECT_TRUE(Decode(client_.Find("events")->request.body, events.emplace_back()).ok());
      client_.Find("events")->End(status);
    }
    return events;
  }

  sim::SimLoop loop_;
  base::Env env_{loop_, nullptr, nullptr, {}};
  sim::ScriptedClient client_;
  const EventSubject node_ = NodeSubject("a");
  const std::unique_ptr<EventRecorder> recorder_ = EventRecorder::Create(env_, client_, "us", "a");
};

TEST_F(EventRecorderTest, QueuedDuplicatesBecomeACountAndTextIsEscaped) {
  for (int i = 0; i < 3; ++i) recorder_->Warning(node_, "Trouble", "two\nlines");
  const std::vector<api::Event> events = Serve();
  ASSERT_EQ(events.size(), 1);
  EXPECT_EQ(events[0].count(), 3);
  EXPECT_EQ(events[0].message(), "two\\nlines");
}

TEST_F(EventRecorderTest, EachSubjectAndTypeHasItsOwnRateLimit) {
  const auto flood = [&] {
    for (int i = 0; i < 100; ++i) recorder_->Normal(node_, "Noise", absl::StrCat(i));
  };
  flood();
  EXPECT_EQ(Serve().size(), 25);
  recorder_->Warning(node_, "Trouble", "");
  recorder_->Normal(NodeSubject("b"), "Noise", "");
  EXPECT_EQ(Serve().size(), 2);
  loop_.RunFor(absl::Minutes(5));
  flood();
  EXPECT_EQ(Serve().size(), 1);
}

TEST_F(EventRecorderTest, AnEventOutlastsAnOutageUnderOneName) {
  recorder_->Normal(node_, "Starting", "");
  const std::vector<api::Event> failed = Serve(absl::UnavailableError("down"), 20);
  const std::vector<api::Event> landed = Serve(absl::AlreadyExistsError("a reply was lost"));
  ASSERT_EQ(failed.size(), 20);
  ASSERT_EQ(landed.size(), 1);
  EXPECT_EQ(landed[0].metadata().name(), failed[0].metadata().name());
}

TEST_F(EventRecorderTest, AnEventThatTheServerRefusesIsDropped) {
  recorder_->Normal(node_, "Starting", "");
  EXPECT_EQ(Serve(absl::PermissionDeniedError("no")).size(), 4);
}

}  // namespace
}  // namespace mooring::kube
