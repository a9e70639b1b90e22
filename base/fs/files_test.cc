#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <array>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/fs/files.h"
#include "base/util/descriptor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

class RealFilesTest : public testing::Test {
 protected:
  RealFilesTest() { EXPECT_TRUE(files_->MakeDirectories(Path("etc"), 0755).ok()); }

  static std::string Path(const std::string& name) {
    return absl::StrCat(testing::TempDir(), "/",
                        testing::UnitTest::GetInstance()->current_test_info()->name(), "/", name);
  }

  const std::shared_ptr<Files> files_ = RealFiles();
};

TEST_F(RealFilesTest, ReplacingAFileKeepsTheLinksThatLeadToIt) {
  ASSERT_TRUE(files_->MakeDirectories(Path("state"), 0755).ok());
  ASSERT_TRUE(files_->Symlink("second", Path("etc/first")).ok());
  ASSERT_TRUE(files_->Symlink("../state/file", Path("etc/second")).ok());
  for (const char* content : {"new", "replaced"}) {
    ASSERT_TRUE(ReplaceFile(*files_, Path("etc/first"), content, 0600).ok());
    EXPECT_EQ(files_->Read(Path("state/file")).value(), content);
    EXPECT_EQ(files_->ReadLink(Path("etc/first")).value(), "second");
  }
  EXPECT_THAT(files_->List(Path("etc")).value(), testing::ElementsAre("first", "second"));
}

TEST_F(RealFilesTest, ADirectoryIsMadeWhereItsLinkPoints) {
  ASSERT_TRUE(files_->Symlink("../state/pki", Path("etc/pki")).ok());
  ASSERT_TRUE(files_->MakeDirectories(Path("etc/pki/below"), 0755).ok());
  EXPECT_EQ(files_->Kind(Path("state/pki/below")).value(), FileKind::kDirectory);
}

TEST_F(RealFilesTest, ALoopOfLinksIsAnErrorAndIsLeftAlone) {
  ASSERT_TRUE(files_->Symlink("loop", Path("etc/loop")).ok());
  EXPECT_FALSE(files_->MakeDirectories(Path("etc/loop"), 0755).ok());
  EXPECT_FALSE(ReplaceFile(*files_, Path("etc/loop"), "text", 0600).ok());
  EXPECT_EQ(files_->ReadLink(Path("etc/loop")).value(), "loop");
}

TEST_F(RealFilesTest, APipeWithNoWriterIsAnErrorAndNotAHang) {
  ASSERT_EQ(mkfifo(Path("pipe").c_str(), 0600), 0);
  EXPECT_THAT(std::string(files_->Read(Path("pipe")).status().message()),
              testing::HasSubstr("is a pipe that nothing writes to"));
}

TEST_F(RealFilesTest, APipeWithAWriterIsReadToItsEnd) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor read_end(ends[0]);
  const std::string content(200'000, 'x');  // More than a pipe holds.
  const std::jthread writer([&, write_end = Descriptor(ends[1])] {
    EXPECT_EQ(write(write_end.get(), content.data(), content.size()), std::ssize(content));
  });
  EXPECT_EQ(files_->Read(absl::StrCat("/dev/fd/", ends[0])).value(), content);
}

TEST(Paths, AreSplitAndJoinedAsText) {
  EXPECT_EQ(DirName("/a/b/"), "/a");
  EXPECT_EQ(DirName("a"), ".");
  EXPECT_EQ(BaseName("/a/b/"), "b");
  EXPECT_EQ(JoinPath("/a", "b"), "/a/b");
  EXPECT_EQ(JoinPath("/a", "/b"), "/b");
}

}  // namespace
}  // namespace mooring::base
