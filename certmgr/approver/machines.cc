#include "certmgr/approver/machines.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/config/yaml.h"
#include "base/util/try.h"
#include "certmgr/approval/address.h"

namespace mooring::approver {
namespace {

bool IsFingerprint(absl::string_view text) {
  constexpr size_t kDigits = 64;
  return absl::ConsumePrefix(&text, "sha256:") && text.size() == kDigits &&
         text.find_first_not_of("0123456789abcdef") == absl::string_view::npos;
}

// Files that were joined may each have begun with a byte order mark or a document marker, and a
// revocation after one must not be overlooked.
std::string AsOneDocument(absl::string_view text) {
  std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  for (absl::string_view& line : lines) {
    absl::ConsumePrefix(&line, "\xef\xbb\xbf");
    if (absl::ConsumePrefix(&line, "---") || absl::ConsumePrefix(&line, "..."))
      line = absl::StripLeadingAsciiWhitespace(line);
  }
  return absl::StrJoin(lines, "\n");
}

// The last line for a name counts, so that the line for a reinstalled machine can be appended.
absl::Status ParseList(const std::string& text, const std::string& file, Machines& machines) {
  const auto root = base::Yaml::Parse(AsOneDocument(text), file, &machines.warnings);
  const auto parsed = root.ok() ? root->Entries() : root.status();
  if (!parsed.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        parsed.status().message(), "; each line must be NAME, a colon, a space and a fingerprint"));
  }
  auto& fingerprints = machines.fingerprints.emplace();
  for (const base::Yaml& entry : *parsed) {
    const std::string name = absl::AsciiStrToLower(entry.key());
    if (!IsWellFormed(name)) return entry.Error("this is not the name of a node");
    const std::string value = absl::AsciiStrToLower(entry.String().value_or(""));
    if (!IsFingerprint(value) && value != kRevoked) {
      return entry.Error(
          "must be sha256: and 64 hex digits, as `mooring enroll` prints them, or the word "
          "revoked");
    }
    fingerprints[name] = value;
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> MachineSources::Paths() const {
  std::vector<std::string> paths = {list_file, ca_file};
  std::erase(paths, "");
  return paths;
}

absl::StatusOr<Machines> Machines::Parse(const MachineSources& sources,
                                         const std::vector<absl::StatusOr<std::string>>& texts) {
  for (const absl::StatusOr<std::string>& text : texts) MOORING_TRY(text.status());
  Machines machines;
  if (!sources.list_file.empty())
    MOORING_TRY(ParseList(*texts.front(), sources.list_file, machines));
  if (sources.ca_file.empty()) return machines;
  auto ca = base::TrustBundle::Parse(*texts.back());
  if (!ca.ok()) return base::Within(sources.ca_file, ca.status());
  machines.ca = *std::move(ca);
  return machines;
}

absl::StatusOr<Machines> Machines::Read(base::Files& files, const MachineSources& sources) {
  std::vector<absl::StatusOr<std::string>> texts;
  for (const std::string& path : sources.Paths()) texts.push_back(files.Read(path));
  return Parse(sources, texts);
}

}  // namespace mooring::approver
