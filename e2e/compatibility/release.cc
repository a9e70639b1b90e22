#include "e2e/compatibility/release.h"

#include <filesystem>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/util/try.h"
#include "testdata/testdata.h"

namespace mooring::release {

std::vector<Row> List(const std::string& name) {
  const std::string text = testdata::Read("0.1.0/" + name);
  std::vector<Row> rows;
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    if (!absl::StartsWith(line, "#")) rows.push_back(absl::StrSplit(line, ' '));
  }
  if (rows.empty()) throw std::runtime_error(name + " is empty");
  return rows;
}

absl::Status InstallStoredFiles(const std::string& node, base::Files& files,
                                const std::string& root_dir) {
  const std::string source = "0.1.0/stored/" + node;
  const std::filesystem::path top = testdata::Path(source);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(top)) {
    if (entry.is_directory()) continue;
    const std::string name = entry.path().lexically_relative(top).string();
    const std::string path = base::JoinPath(root_dir, name);
    MOORING_TRY(files.MakeDirectories(base::DirName(path), 0700));
    MOORING_TRY(files.Write(path, testdata::Read(base::JoinPath(source, name)), 0600));
  }
  for (const Row& link : List("stored/links.txt")) {
    absl::string_view name = link[0];
    if (absl::ConsumePrefix(&name, node + "/")) {
      MOORING_TRY(files.Symlink(link[1], base::JoinPath(root_dir, name)));
    }
  }
  return absl::OkStatus();
}

}  // namespace mooring::release
