#include "base/pki/name_rules.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/net/ip.h"
#include "base/util/text.h"

namespace mooring::base {
namespace {

using enum GeneralName::Type;

constexpr size_t kMaxShownBytes = 300;

std::string Show(const GeneralName& name) {
  const std::optional<IpAddress> ip =
      name.type == kIp ? IpAddress::FromBytes(name.value) : std::nullopt;
  return ip ? ip->ToString() : Printable(Truncated(name.value, kMaxShownBytes));
}

bool IsHostName(absl::string_view name) {
  const std::vector<absl::string_view> labels = absl::StrSplit(name, '.');
  return std::ranges::all_of(labels, [](absl::string_view label) {
    return !label.empty() && label.front() != '-' && std::ranges::all_of(label, [](char c) {
      return absl::ascii_isalnum(c) || c == '-' || c == '_';
    });
  });
}

// What follows the first label, or "".
absl::string_view ParentDomain(absl::string_view name) {
  const size_t dot = name.find('.');
  return dot == absl::string_view::npos ? "" : name.substr(dot + 1);
}

// A wildcard stands for exactly one whole label, at the left. Anything that is not a well-formed
// host name must match exactly.
bool CoversHostName(absl::string_view pattern, absl::string_view host) {
  const absl::string_view relative_host = absl::StripSuffix(host, ".");
  absl::string_view fixed_part = pattern;
  const bool wildcard = absl::ConsumePrefix(&fixed_part, "*.");
  if (!IsHostName(relative_host) || !IsHostName(fixed_part)) {
    return !relative_host.empty() && absl::EqualsIgnoreCase(pattern, host);
  }
  return absl::EqualsIgnoreCase(fixed_part, wildcard ? ParentDomain(relative_host) : relative_host);
}

// Constraints accept more than host names: any visible characters, with no empty label.
bool IsDomain(absl::string_view name) {
  return IsVisibleAscii(name) && !absl::StartsWith(name, ".") && !absl::EndsWith(name, ".") &&
         !absl::StrContains(name, "..");
}

// A constraint covers its domain and all below it. With a leading dot, it covers only those below.
bool InDomain(absl::string_view name, absl::string_view constraint) {
  if (constraint.empty()) return true;
  if (!absl::EndsWithIgnoreCase(name, constraint)) return false;
  return constraint.front() == '.' || name.size() == constraint.size() ||
         name[name.size() - constraint.size() - 1] == '.';
}

// A name in the form in which constraints apply to it.
struct ParsedName {
  std::string mailbox;  // The local part of an email address, without quotes or escapes.
  absl::string_view host;
};

std::optional<ParsedName> ParseEmail(absl::string_view text) {
  const bool quoted = absl::ConsumePrefix(&text, "\"");
  const char terminator = quoted ? '"' : '@';
  ParsedName name;
  while (!text.empty() && text.front() != terminator) {
    const bool escaped = absl::ConsumePrefix(&text, "\\");
    if (text.empty()) return std::nullopt;
    const char c = text.front();
    const bool plain = absl::ascii_isgraph(c) && !absl::StrContains("()<>[]:;,\"", c);
    if (!quoted && !escaped && !plain) return std::nullopt;
    name.mailbox += c;
    text.remove_prefix(1);
  }
  if (!absl::ConsumePrefix(&text, quoted ? "\"@" : "@") || !IsDomain(text)) return std::nullopt;
  const std::string dotted = absl::StrCat(".", name.mailbox, ".");
  if (!quoted && absl::StrContains(dotted, "..")) return std::nullopt;
  name.host = text;
  return name;
}

// RFC 5280 refuses a URI that has no host name, or an IP address in its place.
std::optional<ParsedName> ParseUri(absl::string_view text) {
  text.remove_prefix(std::min(text.find_first_of(":/?#"), text.size()));
  if (!absl::ConsumePrefix(&text, "://")) return std::nullopt;
  absl::string_view host = text.substr(0, text.find_first_of("/?#"));
  if (const size_t at = host.rfind('@'); at != absl::string_view::npos) host.remove_prefix(at + 1);
  host = host.substr(0, host.find(':'));
  if (host.empty() || host.find_first_of("[%\\") != absl::string_view::npos || !IsDomain(host) ||
      IpAddress::Parse(host)) {
    return std::nullopt;
  }
  return ParsedName{.host = host};
}

std::optional<ParsedName> ParseName(const GeneralName& name) {
  if (name.type == kEmail) return ParseEmail(name.value);
  if (name.type == kDns && !IsDomain(name.value)) return std::nullopt;
  if (name.type == kUri) return ParseUri(name.value);
  return ParsedName{.host = name.value};
}

bool InRange(absl::string_view address, absl::string_view range) {
  if (range.size() != 2 * address.size()) return false;
  for (size_t i = 0; i < address.size(); ++i) {
    if (((address[i] ^ range[i]) & range[address.size() + i]) != 0) return false;
  }
  return true;
}

bool Matches(const ParsedName& name, const GeneralName& constraint) {
  if (constraint.type == kIp) return InRange(name.host, constraint.value);
  if (constraint.type == kEmail && absl::StrContains(constraint.value, '@')) {
    const std::optional<ParsedName> exact = ParseEmail(constraint.value);
    return exact && exact->mailbox == name.mailbox &&
           absl::EqualsIgnoreCase(exact->host, name.host);
  }
  return InDomain(name.host, constraint.value);
}

// *.example.com could stand for an excluded db.example.com.
bool WildcardReaches(const GeneralName& name, const GeneralName& constraint) {
  return name.type == kDns && absl::StartsWith(name.value, "*.") &&
         !absl::StartsWith(constraint.value, ".") &&
         absl::EqualsIgnoreCase(ParentDomain(name.value), ParentDomain(constraint.value));
}

bool IsPrefixMask(absl::string_view mask) {
  const size_t partial = mask.find_first_not_of('\xff');
  if (partial == absl::string_view::npos) return true;
  const unsigned host_bits = ~static_cast<unsigned char>(mask[partial]) & 0xffU;
  return (host_bits & (host_bits + 1)) == 0 &&
         mask.find_first_not_of('\0', partial + 1) == absl::string_view::npos;
}

}  // namespace

absl::Status CheckHost(const std::vector<GeneralName>& names, absl::string_view host) {
  const bool bracketed = absl::StartsWith(host, "[") && absl::EndsWith(host, "]");
  const std::optional<IpAddress> ip =
      IpAddress::Parse(bracketed ? host.substr(1, host.size() - 2) : host);
  std::vector<std::string> valid_for;
  for (const GeneralName& name : names) {
    if (name.type != kIp && name.type != kDns) continue;
    if (ip && name.type == kIp && IpAddress::FromBytes(name.value) == ip) return absl::OkStatus();
    if (!ip && name.type == kDns && CoversHostName(name.value, host)) return absl::OkStatus();
    valid_for.push_back(Show(name));
  }
  if (valid_for.empty()) {
    return absl::PermissionDeniedError(absl::StrCat(
        "it has no subject alternative name, so it is not valid for ", Printable(host)));
  }
  return absl::PermissionDeniedError(
      absl::StrCat("it is valid for ", Truncated(absl::StrJoin(valid_for, ", "), kMaxShownBytes),
                   ", not for ", Printable(host)));
}

bool IsValidConstraint(const GeneralName& constraint) {
  const absl::string_view value = constraint.value;
  if (constraint.type == kIp) {
    return (value.size() == 8 || value.size() == 32) &&
           IsPrefixMask(value.substr(value.size() / 2));
  }
  if (constraint.type == kEmail && absl::StrContains(value, '@'))
    return ParseEmail(value).has_value();
  if (constraint.type == kUri && IpAddress::Parse(value)) return false;
  return IsDomain(absl::StripPrefix(value, "."));
}

absl::Status CheckConstraints(const NameConstraints& constraints, const GeneralName& name) {
  const auto refuse = [&](absl::string_view why) {
    return absl::PermissionDeniedError(absl::StrCat(why, " ", Show(name)));
  };
  const auto applies = [&](const GeneralName& constraint) { return constraint.type == name.type; };
  const bool restricted = std::ranges::any_of(constraints.permitted, applies);
  const std::optional<ParsedName> parsed = ParseName(name);
  if (!parsed) {
    // A URI such as a URN is well formed without a host, so it fails only where one is needed.
    if (name.type == kUri && !restricted && std::ranges::none_of(constraints.excluded, applies))
      return absl::OkStatus();
    return refuse("cannot be applied to");
  }
  for (const GeneralName& constraint : constraints.excluded) {
    if (applies(constraint) && (Matches(*parsed, constraint) || WildcardReaches(name, constraint)))
      return refuse("exclude");
  }
  for (const GeneralName& constraint : constraints.permitted) {
    if (applies(constraint) && Matches(*parsed, constraint)) return absl::OkStatus();
  }
  return restricted ? refuse("do not permit") : absl::OkStatus();
}

}  // namespace mooring::base
