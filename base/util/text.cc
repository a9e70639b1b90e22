#include "base/util/text.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace mooring::base {
namespace {

bool IsContinuation(char byte) { return (byte & 0xc0) == 0x80; }

struct Character {
  uint32_t code = 0;
  size_t size = 0;  // In bytes. It is 0 if the text does not begin with well-formed UTF-8.
};

Character FirstCharacter(absl::string_view text) {
  constexpr uint32_t kSmallestOfSize[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) return {lead, 1};
  const size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead >= 0xf8 || text.size() < size) return {};
  uint32_t code = lead & (0x7fU >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if (!IsContinuation(byte)) return {};
    code = code << 6 | (byte & 0x3f);
  }
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kSmallestOfSize[size] || code > 0x10ffff || surrogate) return {};
  return {code, size};
}

// The C1 controls, the line and paragraph separators, and what changes the direction of text.
bool IsUnicodeControl(uint32_t code) {
  return (code >= 0x80 && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string Printable(absl::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [code, size] = FirstCharacter(text);
    const absl::string_view bytes = text.substr(0, std::max<size_t>(size, 1));
    if (size == 0 || code < ' ' || code == 0x7f) {
      shown += absl::CHexEscape(bytes);
    } else if (IsUnicodeControl(code)) {
      absl::StrAppendFormat(&shown, "\\u%04x", code);
    } else {
      absl::StrAppend(&shown, bytes);
    }
    text.remove_prefix(bytes.size());
  }
  return shown;
}

std::string Quoted(absl::string_view text) {
  return absl::StrCat("\"", Printable(absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}})),
                      "\"");
}

std::string Truncated(absl::string_view text, size_t limit) {
  if (text.size() <= limit) return std::string(text);
  while (limit > 0 && IsContinuation(text[limit])) --limit;
  return absl::StrCat(text.substr(0, limit), "...");
}

bool IsVisibleAscii(absl::string_view text) {
  return std::all_of(text.begin(), text.end(), absl::ascii_isgraph);
}

std::string Rfc3339(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

}  // namespace mooring::base
