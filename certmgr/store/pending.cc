#include "certmgr/store/pending.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/util/try.h"

namespace mooring::certmgr {
namespace {

// In the order of Refusal::Kind.
constexpr std::array<absl::string_view, 3> kKinds = {"denied", "failed", "unusable"};
constexpr int kMaxFailures = 1000;

std::optional<Refusal> ParseRefusal(absl::string_view text) {
  std::vector<absl::string_view> words = absl::StrSplit(text, absl::MaxSplits(' ', 3));
  words.resize(4);
  const auto* const kind = std::find(kKinds.begin(), kKinds.end(), words[2]);
  Refusal refusal{.csr = std::string(words[0])};
  if (kind == kKinds.end() ||
      !absl::ParseTime(absl::RFC3339_full, words[1], &refusal.time, nullptr) ||
      !absl::CUnescape(words[3], &refusal.message)) {
    return std::nullopt;
  }
  refusal.kind = static_cast<Refusal::Kind>(kind - kKinds.begin());
  return refusal;
}

}  // namespace

std::string FormatPending(const Pending& pending) {
  std::string text = pending.key->StoredForm();
  if (pending.failures > 0) absl::StrAppend(&text, "failures: ", pending.failures, "\n");
  if (const std::optional<Refusal>& refusal = pending.refusal) {
    absl::StrAppend(&text, "refused: ", refusal->csr, " ",
                    absl::FormatTime(absl::RFC3339_full, refusal->time, absl::UTCTimeZone()), " ",
                    kKinds.at(static_cast<size_t>(refusal->kind)), " ",
                    absl::Utf8SafeCEscape(refusal->message), "\n");
  }
  return text;
}

absl::StatusOr<Pending> ParsePending(absl::string_view text) {
  Pending pending;
  MOORING_ASSIGN(pending.key, base::LoadKey(text));
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    int failures = 0;
    if (absl::ConsumePrefix(&line, "refused: ")) {
      pending.refusal = ParseRefusal(line);
    } else if (absl::ConsumePrefix(&line, "failures: ") && absl::SimpleAtoi(line, &failures)) {
      pending.failures = std::clamp(failures, 0, kMaxFailures);
    }
  }
  return pending;
}

}  // namespace mooring::certmgr
