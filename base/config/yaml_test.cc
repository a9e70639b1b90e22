#include "base/config/yaml.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Yaml ValueOf(const std::string& text) { return Yaml::Parse("a: " + text, "f").value()["a"]; }

std::string ParseError(const std::string& text) {
  return std::string(Yaml::Parse(text, "f").status().message());
}

TEST(Yaml, BooleansAndNumbersFollowVersionOnePointOne) {
  for (const char* text : {"true", "Yes", "y", "ON"}) EXPECT_TRUE(ValueOf(text).Bool().value());
  for (const char* text : {"false", "No", "off", "~", ""})
    EXPECT_FALSE(ValueOf(text).Bool().value());
  for (const auto& [text, value] : {std::pair{"010", 8},
                                    {"09", 9},
                                    {"0x10", 16},
                                    {"1_000", 1000},
                                    {"1e2", 100},
                                    {"2.0", 2},
                                    {"null", 0}}) {
    EXPECT_EQ(ValueOf(text).Int().value(), value) << text;
  }
  for (const char* text : {"'1'", "1.5", "4294967296", ".inf", "[1]"}) {
    EXPECT_FALSE(ValueOf(text).Int().ok()) << text;
  }
  EXPECT_THAT(ValueOf("'true'").Bool().status().ToString(), HasSubstr("without quotes"));
}

TEST(Yaml, AnErrorNamesTheFileLineAndField) {
  const Yaml root = Yaml::Parse("users:\n- name: a\n- user:\n    token: [secret]\n", "f").value();
  EXPECT_EQ(root["users"].Items().value()[1]["user"]["token"].String().status().message(),
            "f:4: users[1].user.token: must be text, not a list");
}

TEST(Yaml, AMergeKeyFillsInOnlyTheMissingKeys) {
  const Yaml merged = Yaml::Parse("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}", "f").value()["b"];
  EXPECT_EQ(merged["x"].Int().value(), 1);
  EXPECT_EQ(merged["y"].Int().value(), 3);
}

TEST(Yaml, WhatTheKubeletToleratesIsAnErrorOrAWarningAsTheCallerChooses) {
  EXPECT_THAT(ParseError("a: 1\na: 2"), HasSubstr("f:2: a is also set on line 1"));
  EXPECT_THAT(ParseError("a: 1\n---\na: 2"), HasSubstr("f:3: a second document"));
  std::vector<std::string> warnings;
  const Yaml root = Yaml::Parse("a: 1\na: 010\n---\na: 3", "f", &warnings).value();
  EXPECT_EQ(root["a"].Int().value(), 8);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("f:2: 010 is an octal"), HasSubstr("the last counts"),
                                    HasSubstr("f:4: another document")));
}

TEST(Yaml, SyntaxErrorsNameCausesThatAnEditorHides) {
  for (const auto& [text, cause] : {std::pair{"a:\n\tb: 1\n\tc: 1", "not tabs"},
                                    {"a: 1\nb:\u00a01\nc: 1", "no-break"},
                                    {"a: 1\n```", "Markdown"},
                                    {"a: \"b\n", "inside quotes"},
                                    {"{\"a\": 1 \"b\": 2}", "commas"}}) {
    EXPECT_THAT(ParseError(text), HasSubstr(cause)) << text;
  }
}

TEST(Yaml, EveryKindOfLineBreakEndsAComment) {
  for (const char* end : {"\n", "\r\n", "\r"}) {
    const Yaml value = Yaml::Parse(absl::StrCat("# note", end, "a: 1", end), "f").value()["a"];
    EXPECT_EQ(value.Int().value(), 1);
    EXPECT_EQ(value.Where(), "f:2");
  }
}

TEST(Yaml, RefusesWhatIsPastTheLimits) {
  EXPECT_THAT(ParseError("#" + std::string(1 << 20, 'x')), HasSubstr("1 MiB"));
  EXPECT_EQ(ParseError(std::string(64, '[') + std::string(64, ']')), "");
  EXPECT_THAT(ParseError(std::string(65, '[') + std::string(65, ']')), HasSubstr("64"));
  EXPECT_THAT(ParseError("a: &a [*a]"), HasSubstr("contains it"));
  std::string doubling = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 50; ++i) {
    absl::SubstituteAndAppend(&doubling, "a$0: &a$0 [*a$1, *a$1]\n", i, i - 1);
  }
  EXPECT_THAT(ParseError(doubling), HasSubstr("alias"));
}

TEST(Yaml, QuotedTextReadsBackUnchanged) {
  for (const std::string text : {"", "null", "a: b\n# \"c\" \\", "é"}) {
    EXPECT_EQ(ValueOf(QuoteYaml(text)).String().value(), text);
  }
}

}  // namespace
}  // namespace mooring::base
