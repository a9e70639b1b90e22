#include <string>

#include "base/util/text.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

TEST(Printable, EscapesWhatCouldDriveATerminalAndNothingElse) {
  const struct {
    const char* situation;
    std::string text;
    std::string shown;
  } kCases[] = {
      {"plain text", R"(a "b" c\d)", R"(a "b" c\d)"},
      {"other scripts", "Größe 節点 🚀", "Größe 節点 🚀"},
      {"line breaks", "a\r\nb\tc", R"(a\r\nb\tc)"},
      {"an escape sequence", "\x1b[2J", R"(\x1b[2J)"},
      {"NUL and DEL", std::string("\0\x7f", 2), R"(\x00\x7f)"},
      {"the one-character CSI", "\xc2\x9b[", R"(\u009b[)"},
      {"that control as a bare byte", "\x9b[", R"(\x9b[)"},
      {"a line separator", "\xe2\x80\xa8", R"(\u2028)"},
      {"a right-to-left override", "\xe2\x80\xae", R"(\u202e)"},
      {"an overlong newline", "\xc0\x8a", R"(\xc0\x8a)"},
      {"a surrogate", "\xed\xa0\x80", R"(\xed\xa0\x80)"},
      {"a character that is cut short", "\xe7\xaf", R"(\xe7\xaf)"},
  };
  for (const auto& [situation, text, shown] : kCases) {
    EXPECT_EQ(Printable(text), shown) << situation;
    EXPECT_EQ(Printable(shown), shown) << situation;
  }
}

TEST(Quoted, TextCannotCloseItsQuotes) { EXPECT_EQ(Quoted("a\\\" b=\n"), R"("a\\\" b=\n")"); }

TEST(Truncated, CutsBetweenCharacters) {
  EXPECT_EQ(Truncated("abc", 3), "abc");
  EXPECT_EQ(Truncated("a節点", 5), "a節...");
}

TEST(Rfc3339, IsInUtcAndWholeSeconds) {
  EXPECT_EQ(Rfc3339(absl::FromUnixMillis(1'893'456'000'999)), "2030-01-01T00:00:00Z");
}

}  // namespace
}  // namespace mooring::base
