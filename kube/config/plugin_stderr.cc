#include "kube/config/plugin_stderr.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/util/text.h"

namespace mooring::kube {
namespace {

constexpr size_t kMaxSummarySize = 512;
constexpr absl::string_view kRedacted = "[redacted]";
// The secret half of a bootstrap token, which is the shortest token in Kubernetes.
constexpr size_t kShortestToken = 16;
// An identifier such as UnrecognizedClientException is shorter than this.
constexpr size_t kLongestWord = 40;

bool IsTokenCharacter(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '+'; }

bool LooksLikeToken(absl::string_view word, bool follows_dot) {
  if (word.size() < kShortestToken) return false;
  const bool bootstrap_secret = follows_dot && word.size() == kShortestToken &&
                                std::ranges::all_of(word, absl::ascii_islower);
  return bootstrap_secret || word.size() > kLongestWord ||
         std::ranges::any_of(word, absl::ascii_isdigit);
}

void RedactPem(std::string& text) {
  for (size_t begin = 0; (begin = text.find("-----BEGIN", begin)) != std::string::npos;) {
    // The block ends with the line of its footer, or else with the text.
    const size_t end = text.find('\n', text.find("-----END", begin));
    text.replace(begin, end - begin, std::string(kRedacted));
  }
}

std::string RedactTokens(absl::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t size = std::ranges::find_if_not(text, IsTokenCharacter) - text.begin();
    const absl::string_view word = text.substr(0, std::max<size_t>(size, 1));
    absl::StrAppend(&result, LooksLikeToken(word, result.ends_with('.')) ? kRedacted : word);
    text.remove_prefix(word.size());
  }
  return result;
}

}  // namespace

std::string SummarizeStderr(absl::string_view text, const std::vector<std::string>& known_secrets) {
  std::string redacted(text);
  for (const std::string& secret : known_secrets) {
    if (!secret.empty()) absl::StrReplaceAll({{secret, kRedacted}}, &redacted);
  }
  RedactPem(redacted);
  std::string line = absl::StrJoin(
      absl::StrSplit(RedactTokens(redacted), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty()), " ");
  if (line.size() > kMaxSummarySize) line = "..." + line.substr(line.size() - kMaxSummarySize);
  return base::Printable(line);
}

}  // namespace mooring::kube
