#include "base/keys/pin_file.h"

#include <string>

#include "base/fs/testing/temp_directory.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

class PinFileTest : public testing::Test {
 protected:
  void Write(const std::string& text) {
    ASSERT_TRUE(ReplaceFile(*RealFiles(), path_, text, 0600).ok());
  }
  PinFile NewProcess() { return {path_, RealFiles(), directory_.path() + "/record"}; }

  const TempDirectory directory_;
  const std::string path_ = directory_.path() + "/pin";
};

TEST_F(PinFileTest, ReadsAFileAsEditorsSaveIt) {
  for (const std::string text : {"12 34", "12 34\n", "12 34\r\n",
                                 "\xef\xbb\xbf"
                                 "12 34\r\n\r\n"}) {
    Write(text);
    EXPECT_EQ(NewProcess().Read().value(), "12 34");
  }
  Write("\n");
  EXPECT_TRUE(absl::IsUnavailable(NewProcess().Read().status()));
}

TEST_F(PinFileTest, AMissingFileDoesNotLookLikeAMissingKey) {
  EXPECT_TRUE(absl::IsUnavailable(NewProcess().Read().status()));
}

TEST_F(PinFileTest, ARefusedPinIsOfferedAgainOnlyAfterBothARewriteAndARestart) {
  Write("1111");
  PinFile pin = NewProcess();
  ASSERT_TRUE(pin.Read().ok());
  EXPECT_FALSE(pin.MarkRefused().ok());
  EXPECT_FALSE(pin.Read().ok());
  EXPECT_FALSE(NewProcess().Read().ok());
  Write("1111");
  EXPECT_FALSE(pin.Read().ok());
  EXPECT_TRUE(NewProcess().Read().ok());
  Write("2222");
  EXPECT_EQ(pin.Read().value(), "2222");
}

}  // namespace
}  // namespace mooring::base
