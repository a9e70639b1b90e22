#include "certmgr/approval/address.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/net/ip.h"
#include "base/util/text.h"

namespace mooring::approver {
namespace {

constexpr size_t kMaxName = 253;

bool IsLabel(absl::string_view label) {
  return !label.empty() && std::ranges::all_of(label, [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_';
  });
}

}  // namespace

std::string Canonical(absl::string_view address) {
  // Removing one of two trailing dots would make a malformed name look valid on a second call.
  if (!absl::EndsWith(address, "..")) absl::ConsumeSuffix(&address, ".");
  if (const auto ip = base::IpAddress::Parse(address)) return ip->ToString();
  return absl::AsciiStrToLower(address);
}

bool IsWellFormed(absl::string_view address) {
  if (base::IpAddress::Parse(address)) return true;
  const auto labels = absl::StrSplit(address, '.');
  return address.size() <= kMaxName && std::all_of(labels.begin(), labels.end(), IsLabel);
}

std::string Quote(absl::string_view text) { return base::Quoted(base::Truncated(text, kMaxName)); }

}  // namespace mooring::approver
