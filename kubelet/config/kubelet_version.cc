#include "kubelet/config/kubelet_version.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/util/text.h"
#include "base/util/version.h"

namespace mooring::kubelet {
namespace {

#if defined(__aarch64__)
constexpr char kPlatform[] = "linux/arm64";
#elif defined(__x86_64__)
constexpr char kPlatform[] = "linux/amd64";
#else
constexpr char kPlatform[] = "linux";
#endif

bool IsNumber(absl::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit) &&
         (text.size() == 1 || text[0] != '0');
}

bool IsIdentifier(absl::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || c == '-'; });
}

// Removes the first `mark` and all that follows it. Returns false if that part is malformed.
bool ConsumeIdentifiers(absl::string_view& version, char mark) {
  const size_t start = version.find(mark);
  if (start == version.npos) return true;
  const std::vector<absl::string_view> parts = absl::StrSplit(version.substr(start + 1), '.');
  version = version.substr(0, start);
  return std::ranges::all_of(parts, IsIdentifier);
}

}  // namespace

absl::Status CheckKubeletVersion(absl::string_view version) {
  absl::string_view core = version;
  if (absl::ConsumePrefix(&core, "v") && ConsumeIdentifiers(core, '+') &&
      ConsumeIdentifiers(core, '-')) {
    const std::vector<absl::string_view> numbers = absl::StrSplit(core, '.');
    if (numbers.size() == 3 && std::ranges::all_of(numbers, IsNumber)) return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(base::Quoted(version), " is not a version such as v1.34.3 or v1.34.3-gke.1"));
}

std::string ReportedVersion(const Options& options) {
  if (!options.kubelet_version.empty()) return options.kubelet_version;
  return absl::StrCat(base::kKubeletRelease, "+mooring.", base::kVersion);
}

std::string FormatKubeletVersion(const Options& options, bool raw) {
  const std::string version = ReportedVersion(options);
  if (!raw) return absl::StrCat("Kubernetes ", version, "\n");
  const std::vector<std::string> numbers = absl::StrSplit(version.substr(1), '.');
  // Scripts pick fields out of this Go value, so those that Mooring lacks are present but empty.
  return absl::StrFormat(
      "version.Info{Major:\"%s\", Minor:\"%s\", GitVersion:\"%s\", GitCommit:\"\", "
      "GitTreeState:\"\", BuildDate:\"\", GoVersion:\"\", Compiler:\"\", Platform:\"%s\"}\n",
      numbers[0], numbers[1], version, kPlatform);
}

}  // namespace mooring::kubelet
