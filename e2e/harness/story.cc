#include "e2e/harness/story.h"

#include <exception>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gtest/gtest-spi.h"

namespace mooring::e2e {
namespace {

struct Story {
  void (*body)() = nullptr;
  std::unique_ptr<testing::TestPartResultArray>
      results;  // Set once it has run, until it is reported.
};

std::map<std::string, Story>& Stories() {
  static std::map<std::string, Story> stories;
  return stories;
}

thread_local const testing::TestPartResultArray* current_results = nullptr;

std::string NameOf(const testing::TestInfo& test) {
  return absl::StrCat(test.test_suite_name(), ".", test.name());
}

void RunStory(const std::string& name, Story& story) {
  using Reporter = testing::ScopedFakeTestPartResultReporter;
  story.results = std::make_unique<testing::TestPartResultArray>();
  current_results = story.results.get();
  const Reporter reporter(Reporter::INTERCEPT_ONLY_CURRENT_THREAD, story.results.get());
  const absl::Time start = absl::Now();
  try {
    story.body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  std::cerr << absl::StrCat("[  STORY   ] ", name, Failed() ? " failed" : " ended", " after ",
                            absl::ToInt64Seconds(absl::Now() - start), " s\n");
}

void RunSelectedStories() {
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  std::vector<std::thread> threads;
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *all.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      const auto story = Stories().find(NameOf(*suite.GetTestInfo(j)));
      if (story == Stories().end() || !suite.GetTestInfo(j)->should_run()) continue;
      threads.emplace_back([story] { RunStory(story->first, story->second); });
    }
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace

bool Failed() {
  if (std::uncaught_exceptions() > 0) return true;
  if (current_results == nullptr) return testing::Test::HasFailure();
  for (int i = 0; i < current_results->size(); ++i) {
    if (current_results->GetTestPartResult(i).failed()) return true;
  }
  return false;
}

bool AddStory(const char* suite, const char* name, void (*body)()) {
  Stories()[absl::StrCat(suite, ".", name)].body = body;
  return true;
}

void ReportStory() {
  Story& story = Stories().at(NameOf(*testing::UnitTest::GetInstance()->current_test_info()));
  if (!story.results) RunSelectedStories();
  const auto results = std::move(story.results);
  for (int i = 0; i < results->size(); ++i) {
    const testing::TestPartResult& result = results->GetTestPartResult(i);
    if (result.skipped()) GTEST_SKIP() << result.message();
    if (result.failed())
      ADD_FAILURE_AT(result.file_name(), result.line_number()) << result.message();
  }
}

}  // namespace mooring::e2e
