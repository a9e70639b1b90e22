#include <string>

#include "base/env/file_follower.h"
#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

TEST(FollowFiles, SeesAFileAppearChangeAndOutlastAFailingDisk) {
  sim::SimLoop loop;
  const auto disk = std::make_shared<sim::SimDisk>(loop);
  Env env(loop, disk, nullptr, {});
  std::vector<std::string> seen;
  const Handle follower = FollowFiles(
      env, {"/etc/a"}, [&](const auto& texts) { seen.push_back(texts[0].value_or("error")); });
  loop.RunReady();
  for (const char* text : {"one", "one", "two"}) {
    disk->Put("/etc/a", text);
    loop.RunReady();
  }
  disk->set_failing(true);
  disk->Put("/etc/a", "three");
  loop.RunFor(absl::Minutes(1));
  disk->set_failing(false);
  loop.RunFor(absl::Seconds(5));
  EXPECT_THAT(seen, testing::ElementsAre("error", "one", "two", "error", "three"));
}

}  // namespace
}  // namespace mooring::base
