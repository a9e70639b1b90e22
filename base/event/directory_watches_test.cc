#include "base/event/directory_watches.h"

#include <sys/resource.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "base/fs/testing/temp_directory.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

namespace fs = std::filesystem;
using Ids = std::vector<uint64_t>;

void Touch(const fs::path& path) { std::ofstream(path) << "text"; }

TEST(DirectoryWatches, FollowsADirectoryThroughItsLife) {
  const TempDirectory root;
  const fs::path parent = fs::path(root.path()) / "parent";
  const fs::path watched = parent / "watched";
  const struct {
    const char* situation;
    std::function<void()> change;
    bool reported = true;
  } steps[] = {
      {"nothing happens", [] {}, false},
      {"it is made with its parent", [&] { fs::create_directories(watched); }},
      {"a file is written", [&] { Touch(watched / "a"); }},
      {"a file is renamed", [&] { fs::rename(watched / "a", watched / "b"); }},
      {"a file is written beside it", [&] { Touch(parent / "other"); }, false},
      {"it is moved away", [&] { fs::rename(watched, parent / "old"); }},
      {"another takes its place", [&] { fs::create_directory(watched); }},
      {"a file is written in the new one", [&] { Touch(watched / "c"); }},
      {"a file is written in the old one", [&] { Touch(parent / "old" / "d"); }, false},
      {"its parent is deleted", [&] { fs::remove_all(parent); }},
      {"both are made again", [&] { fs::create_directories(watched); }},
  };
  DirectoryWatches watches;
  watches.Add(1, watched);
  for (const auto& [situation, change, reported] : steps) {
    change();
    EXPECT_EQ(watches.Drain(), reported ? Ids{1} : Ids{}) << situation;
    EXPECT_FALSE(watches.needs_polling()) << situation;
  }
}

TEST(DirectoryWatches, RemovingOneWatchLeavesAnotherOnTheSameDirectory) {
  const TempDirectory directory;
  DirectoryWatches watches;
  watches.Add(1, directory.path());
  watches.Add(2, directory.path());
  watches.Remove(1);
  Touch(directory.path() + "/file");
  EXPECT_EQ(watches.Drain(), Ids{2});
}

TEST(DirectoryWatches, WithoutInotifyEveryPollReportsAChange) {
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{.rlim_cur = 0, .rlim_max = usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  DirectoryWatches watches;
  setrlimit(RLIMIT_NOFILE, &usual);
  watches.Add(1, testing::TempDir());
  EXPECT_TRUE(watches.needs_polling());
  EXPECT_EQ(watches.Drain(), Ids{1});
}

}  // namespace
}  // namespace mooring::base
