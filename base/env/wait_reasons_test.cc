#include <set>
#include <string>

#include "absl/strings/str_split.h"
#include "base/env/wait_reasons.h"
#include "base/fs/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "re2/re2.h"

namespace mooring::base {
namespace {

TEST(WaitReasons, AreExactlyThoseThatTheTroubleshootingPageExplains) {
  const std::string page = RealFiles()->Read("docs/troubleshooting.md").value();
  std::multiset<std::string> explained;
  for (const absl::string_view line : absl::StrSplit(page, '\n')) {
    // The first cell of a row names one reason or several.
    std::string cell;
    if (!RE2::PartialMatch(std::string(line), R"(^\| (`[^|]*)\|)", &cell)) continue;
    re2::StringPiece rest = cell;
    for (std::string reason; RE2::FindAndConsume(&rest, R"(`(\w+)`)", &reason);)
      explained.insert(reason);
  }
  std::multiset<std::string> catalogued;
  for (const WaitReason& reason : kWaitReasons) catalogued.emplace(reason.name);
  EXPECT_THAT(explained, testing::ContainerEq(catalogued));
}

}  // namespace
}  // namespace mooring::base
