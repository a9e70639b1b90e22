#include "base/config/flags.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST(FlagValues, IntegersAreReadAsGoReadsThem) {
  for (const auto& [text, value] : {std::pair{"0", 0},
                                    {"+3", 3},
                                    {"-17", -17},
                                    {"0x1F", 31},
                                    {"010", 8},
                                    {"0o17", 15},
                                    {"0b11", 3},
                                    {"1_000", 1000},
                                    {"-2147483648", -2147483647 - 1}}) {
    EXPECT_EQ(ParseInt(text).value(), value) << text;
  }
  for (const char* text : {"", "-", "0x", "1.5", "--1", " 1", "2147483648", "99999999999", "ten"}) {
    EXPECT_FALSE(ParseInt(text).ok()) << text;
  }
}

TEST(FlagValues, DurationsAreReadAsGoReadsThem) {
  for (const auto& [text, seconds] : {std::pair{"0", 0.0},
                                      {"1h30m", 5400},
                                      {"+.5s", 0.5},
                                      {"1.s", 1},
                                      {"-1s", -1},
                                      {"500000µs", 0.5}}) {
    EXPECT_EQ(ParseSignedDuration(text).value(), absl::Seconds(seconds)) << text;
  }
  for (const char* text : {"", "5", "1d", "inf", "-inf", "3000000h"}) {
    EXPECT_FALSE(ParseSignedDuration(text).ok()) << text;
  }
  EXPECT_FALSE(ParseDuration("-1s").ok());
}

TEST(FlagValues, OnlyACloseWordIsSuggested) {
  const std::vector<std::string> known = {"kubeconfig", "node-labels", "port"};
  EXPECT_EQ(Suggest("kubconfig", known), "kubeconfig");
  EXPECT_EQ(Suggest("node", known), "node-labels");
  EXPECT_EQ(Suggest("banana", known), "");
}

class Flags : public testing::Test {
 protected:
  Flags() {
    flags_.Add("output,o", &output_, "The `FORMAT`.");
    flags_.Add("dry-run", &dry_run_, "Change nothing.");
    flags_.Add("v", &level_, "The `LEVEL`.");
    flags_.Add("items", &items_, "");
  }
  std::string Error(const std::vector<std::string>& args) {
    return std::string(flags_.Parse(args).message());
  }

  std::string output_ = "text";
  bool dry_run_ = false;
  int level_ = 0;
  std::vector<std::string> items_ = {"default"};
  FlagSet flags_{"tool [FLAGS]", "A tool."};
};

TEST_F(Flags, EverySpellingOfAValueWorks) {
  for (const std::vector<std::string>& args : {std::vector<std::string>{"--output=json"},
                                               {"--output", "json"},
                                               {"-o", "json"},
                                               {"-o=json"},
                                               {"-ojson"},
                                               {"-output=json"},
                                               {"-o=yaml", "--help=false", "-o=json", "--"}}) {
    output_.clear();
    EXPECT_EQ(Error(args), "");
    EXPECT_EQ(output_, "json") << args[0];
  }
}

TEST_F(Flags, ASwitchNeverTakesTheNextArgument) {
  EXPECT_EQ(Error({"--dry_run", "-v2"}), "");
  EXPECT_TRUE(dry_run_);
  EXPECT_EQ(level_, 2);
  EXPECT_THAT(Error({"--dry-run", "false"}), HasSubstr("write --dry-run=false"));
}

TEST_F(Flags, AListReplacesItsDefaultAndThenGrows) {
  EXPECT_EQ(Error({"--items=a, b,", "--items", "c"}), "");
  EXPECT_THAT(items_, ElementsAre("a", "b", "c"));
}

TEST_F(Flags, AFlagIsTakenAsAValueOnlyOnRequestAndWithAWarning) {
  EXPECT_EQ(Error({"--output", "--dry-run"}), "--output needs a value");
  std::vector<std::string> warnings;
  flags_.AllowFlagsAsValues(&warnings);
  EXPECT_EQ(Error({"--output", "--dry-run"}), "");
  EXPECT_EQ(output_, "--dry-run");
  EXPECT_FALSE(dry_run_);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("--output took the flag --dry-run")));
  EXPECT_EQ(Error({"--output"}), "--output needs a value");
}

TEST_F(Flags, ErrorsNameTheFlagAndStayOnOneLine) {
  EXPECT_EQ(Error({"--outptu=secret"}), "unknown flag --outptu; did you mean --output?");
  EXPECT_EQ(Error({"--v=a\nb"}), "--v: \"a\\nb\" is not a whole number of 32 bits");
  std::string name;
  flags_.AddArgument("NAME", &name);
  flags_.Require("items");
  EXPECT_THAT(Error({}), HasSubstr("NAME is missing"));
  EXPECT_EQ(Error({"--", "-a"}), "--items is required");
  EXPECT_EQ(name, "-a");
}

TEST_F(Flags, HelpShowsDefaultsAndLeavesOutFlagsWithoutText) {
  EXPECT_EQ(Error({"-h", "--unknown"}), "");
  EXPECT_TRUE(flags_.help_wanted());
  EXPECT_THAT(flags_.Help(), HasSubstr("-o, --output FORMAT\n        The FORMAT. Default: text"));
  EXPECT_THAT(flags_.Help(), Not(HasSubstr("items")));
}

}  // namespace
}  // namespace mooring::base
