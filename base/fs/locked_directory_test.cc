#include "base/fs/locked_directory.h"

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/fs/directory_lock.h"
#include "base/fs/testing/temp_directory.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

class LockedDirectoryTest : public testing::Test {
 protected:
  bool IsLocked() const { return absl::IsFailedPrecondition(LockDirectory(path_, 0700).status()); }
  void Replace() const {
    std::filesystem::remove_all(path_);
    std::filesystem::create_directory(path_);
  }

  const TempDirectory root_;
  const std::string path_ = root_.path() + "/pki";
  std::optional<LockedDirectory> directory_{std::in_place, path_, 0700};
  const std::shared_ptr<Files> files_ = directory_->files();
};

TEST_F(LockedDirectoryTest, OnlyLockMakesTheDirectory) {
  EXPECT_TRUE(directory_->LockIfPresent().ok());
  EXPECT_TRUE(absl::IsNotFound(files_->Read(path_ + "/file").status()));
  EXPECT_TRUE(files_->Write(path_ + "-other", "", 0600).ok());
  EXPECT_FALSE(std::filesystem::exists(path_));
  EXPECT_TRUE(directory_->Lock().ok());
  EXPECT_TRUE(IsLocked());
}

TEST_F(LockedDirectoryTest, AReadOrAWriteLocksADirectoryThatHasBeenReplaced) {
  ASSERT_TRUE(directory_->Lock().ok());
  Replace();
  ASSERT_FALSE(IsLocked());
  files_->Read(path_ + "/file").IgnoreError();
  EXPECT_TRUE(IsLocked());
  Replace();
  EXPECT_TRUE(files_->Write(path_ + "/file", "", 0600).ok());
  EXPECT_TRUE(IsLocked());
}

TEST_F(LockedDirectoryTest, NothingIsWrittenWhileAnotherHoldsTheNewDirectory) {
  ASSERT_TRUE(directory_->Lock().ok());
  Replace();
  {
    const absl::StatusOr<Descriptor> other = LockDirectory(path_, 0700);
    EXPECT_TRUE(absl::IsFailedPrecondition(files_->Write(path_ + "/file", "", 0600)));
    EXPECT_TRUE(std::filesystem::is_empty(path_));
  }
  EXPECT_TRUE(files_->Write(path_ + "/file", "", 0600).ok());
}

TEST_F(LockedDirectoryTest, FilesThatOutliveItHoldNoLockAndCannotWrite) {
  ASSERT_TRUE(directory_->Lock().ok());
  directory_.reset();
  EXPECT_TRUE(absl::IsCancelled(files_->Write(path_ + "/file", "", 0600)));
  EXPECT_TRUE(absl::IsCancelled(files_->Write(root_.path() + "/kubeconfig", "", 0600)));
  files_->Read(path_ + "/file").IgnoreError();
  EXPECT_FALSE(IsLocked());
}

}  // namespace
}  // namespace mooring::base
