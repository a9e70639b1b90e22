#include "kubelet/control/reporters.h"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "base/pki/keys.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::kubelet::control {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

v1::ReportRequest Gpu(const std::string& count = "2") {
  v1::ReportRequest report;
  report.set_reporter("gpu");
  report.set_ttl_seconds(30);
  (*report.mutable_capacity())["example.com/gpu"] = count;
  v1::Condition& condition = *report.add_conditions();
  condition.set_type("GpuHot");
  condition.set_status("False");
  return report;
}

v1::ReportRequest Withdrawal() {
  v1::ReportRequest report;
  report.set_reporter("gpu");
  report.set_withdraw(true);
  return report;
}

class ReportersTest : public testing::Test {
 protected:
  ReportersTest() {
    disk_->Put("/dir/control.sock", "");
    Restart();
    loop_.RunReady();
  }

  // Leaves the saved reports still to be read.
  void Restart() {
    reporters_.reset();
    facts_.clear();
    reporters_.emplace(env_, "/dir", [this](const std::string& source, Facts facts) {
      facts_[source] = std::move(facts);
    });
    reporters_->CheckFiles(lock_);
  }

  absl::Status Report(const v1::ReportRequest& report) {
    std::optional<absl::Status> answer;
    const base::Handle call = reporters_->Report(report, [&](const absl::Status& status) {
      EXPECT_FALSE(answer.has_value()) << "a second answer";
      answer = status;
    });
    EXPECT_TRUE(answer || loop_.RunUntil([&] { return answer.has_value(); }, absl::Seconds(3)));
    return answer.value_or(absl::UnknownError("no answer"));
  }

  Facts& gpu() { return facts_["reporter/gpu"]; }
  bool silent() { return !gpu().not_ready.empty(); }
  std::vector<std::string> Files() { return disk_->contents().List("/dir").value(); }

  sim::SimLoop loop_;
  const std::shared_ptr<sim::SimDisk> disk_ = std::make_shared<sim::SimDisk>(loop_);
  base::Env env_{loop_, disk_, base::RandomKeys(), {}};
  std::shared_ptr<const base::Descriptor> lock_ = std::make_shared<base::Descriptor>();
  std::map<std::string, Facts> facts_;
  std::optional<Reporters> reporters_;
};

TEST_F(ReportersTest, ABadReportIsRefusedAndChangesNothing) {
  ASSERT_TRUE(Report(Gpu()).ok());
  const std::map<std::string, Facts> before = facts_;
  using Change = std::function<void(v1::ReportRequest&)>;
  const std::map<std::string, Change> cases = {
      {"no name", [](auto& r) { r.clear_reporter(); }},
      {"a path for a name", [](auto& r) { r.set_reporter("../gpu"); }},
      {"a name of 64 characters", [](auto& r) { r.set_reporter(std::string(64, 'a')); }},
      {"no time limit", [](auto& r) { r.set_ttl_seconds(0); }},
      {"over an hour", [](auto& r) { r.set_ttl_seconds(3601); }},
      {"the Ready condition", [](auto& r) { r.mutable_conditions(0)->set_type("Ready"); }},
      {"a bad quantity", [](auto& r) { (*r.mutable_capacity())["cpu"] = "many"; }},
  };
  for (const auto& [situation, change] : cases) {
    v1::ReportRequest report = Gpu("3");
    change(report);
    EXPECT_TRUE(absl::IsInvalidArgument(Report(report))) << situation;
    EXPECT_EQ(facts_, before) << situation;
  }
}

TEST_F(ReportersTest, TheSixtyFifthReporterIsRefusedUntilOneWithdraws) {
  v1::ReportRequest other = Gpu();
  ASSERT_TRUE(Report(other).ok());
  for (int i = 1; i < 64; ++i) {
    other.set_reporter(absl::StrCat("r", i));
    ASSERT_TRUE(Report(other).ok());
  }
  other.set_reporter("late");
  EXPECT_TRUE(absl::IsResourceExhausted(Report(other)));
  EXPECT_TRUE(Report(Gpu("3")).ok());
  ASSERT_TRUE(Report(Withdrawal()).ok());
  EXPECT_TRUE(Report(other).ok());
}

TEST_F(ReportersTest, EachReportRestartsTheTimerAndEndsASilence) {
  ASSERT_TRUE(Report(Gpu()).ok());
  loop_.RunFor(absl::Seconds(29));
  ASSERT_TRUE(Report(Gpu()).ok());
  loop_.RunFor(absl::Seconds(29));
  EXPECT_FALSE(silent());
  loop_.RunFor(absl::Seconds(2));
  EXPECT_TRUE(silent());
  EXPECT_EQ(gpu().conditions.at(0).status, "Unknown");
  EXPECT_EQ(gpu().capacity.at("example.com/gpu"), "2");
  EXPECT_THAT(Files(), ElementsAre("control.sock", "gpu.report", "gpu.silent"));

  ASSERT_TRUE(Report(Gpu()).ok());
  EXPECT_FALSE(silent());
  EXPECT_THAT(Files(), ElementsAre("control.sock", "gpu.report"));
}

TEST_F(ReportersTest, WhatWasAnsweredOutlastsAPowerCut) {
  ASSERT_TRUE(Report(Gpu()).ok());
  loop_.RunFor(absl::Seconds(20));
  disk_->PowerCut();
  Restart();
  EXPECT_TRUE(facts_.at("control-api").pending);
  loop_.RunFor(absl::Seconds(29));
  EXPECT_FALSE(facts_.at("control-api").pending);
  EXPECT_EQ(gpu().conditions.at(0).status, "False") << "it has its whole time again";

  loop_.RunFor(absl::Seconds(2));
  disk_->PowerCut();
  Restart();
  loop_.RunReady();
  EXPECT_TRUE(silent());

  ASSERT_TRUE(Report(Withdrawal()).ok());
  disk_->PowerCut();
  EXPECT_THAT(Files(), ElementsAre("control.sock"));
}

TEST_F(ReportersTest, ACallThatComesBeforeTheFilesAreReadWinsOverThem) {
  ASSERT_TRUE(Report(Gpu()).ok());
  Restart();
  ASSERT_TRUE(Report(Gpu("3")).ok());
  EXPECT_EQ(gpu().capacity.at("example.com/gpu"), "3");
  Restart();
  ASSERT_TRUE(Report(Withdrawal()).ok());
  EXPECT_EQ(gpu(), Facts());
  EXPECT_THAT(Files(), ElementsAre("control.sock"));
}

TEST_F(ReportersTest, OnAFullDiskAReportTakesEffectShowsAWaitAndIsSavedLater) {
  disk_->set_full(true);
  ASSERT_TRUE(Report(Gpu()).ok());
  EXPECT_EQ(gpu().capacity.at("example.com/gpu"), "2");
  loop_.RunFor(absl::Minutes(5));
  EXPECT_THAT(env_.waits.List(), ElementsAre(Field(&Wait::reason, "ReportNotSaved")));

  disk_->set_full(false);
  loop_.RunFor(absl::Seconds(10));
  EXPECT_THAT(env_.waits.List(), IsEmpty());
  EXPECT_THAT(Files(), ElementsAre("control.sock", "gpu.report", "gpu.silent"));
}

TEST_F(ReportersTest, AHungDiskDelaysTheAnswerByTwoSecondsAndIsNamed) {
  loop_.set_offload_time(absl::Hours(10'000));
  const base::MonoTime start = loop_.Mono();
  ASSERT_TRUE(Report(Gpu()).ok());
  EXPECT_EQ(loop_.Mono() - start, absl::Seconds(2));
  loop_.RunFor(absl::Seconds(10));
  EXPECT_THAT(env_.waits.List(),
              ElementsAre(Field(&Wait::message, testing::HasSubstr("reports in /dir"))));
}

TEST_F(ReportersTest, NothingIsWrittenWithoutTheDirectorysLock) {
  reporters_->CheckFiles(nullptr);
  ASSERT_TRUE(Report(Gpu()).ok());
  EXPECT_THAT(Files(), ElementsAre("control.sock"));
  reporters_->CheckFiles(lock_);
  loop_.RunReady();
  EXPECT_THAT(Files(), ElementsAre("control.sock", "gpu.report"));
}

TEST_F(ReportersTest, DamagedAndMisnamedFilesDoNotHideTheOthers) {
  ASSERT_TRUE(Report(Gpu()).ok());
  disk_->Put("/dir/a.report", "\xff\xff");
  disk_->Put("/dir/z.report", Gpu("9").SerializeAsString());
  Restart();
  loop_.RunReady();
  EXPECT_EQ(gpu().capacity.at("example.com/gpu"), "2");
  EXPECT_THAT(facts_, ElementsAre(testing::Key("control-api"), testing::Key("reporter/gpu")));
}

}  // namespace
}  // namespace mooring::kubelet::control
