#include "base/net/url.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/net/ip.h"
#include "base/util/text.h"

namespace mooring::base {
namespace {

constexpr size_t kNowhere = absl::string_view::npos;

// The port is empty if there is none, as in a bare IPv6 address.
std::pair<absl::string_view, absl::string_view> SplitHostPort(absl::string_view text) {
  if (const size_t end = text.find(']'); absl::StartsWith(text, "[") && end != kNowhere) {
    return {text.substr(1, end - 1), absl::StripPrefix(text.substr(end + 1), ":")};
  }
  const size_t colon = text.find(':');
  if (colon == kNowhere || colon != text.rfind(':')) return {text, ""};
  return {text.substr(0, colon), text.substr(colon + 1)};
}

int DefaultPort(absl::string_view scheme) {
  if (scheme == "https") return 443;
  if (scheme == "http") return 80;
  return scheme == "socks5" || scheme == "socks5h" ? 1080 : 0;
}

bool Exempts(absl::string_view entry, absl::string_view host, int port) {
  if (entry == "*") return true;
  const std::optional<IpAddress> ip = IpAddress::Parse(host);
  if (const auto prefix = IpPrefix::Parse(entry)) return ip && prefix->Contains(*ip);
  auto [name, only_port] = SplitHostPort(entry);
  if (name.empty() || (!only_port.empty() && only_port != absl::StrCat(port))) return false;
  if (ip) return ip == IpAddress::Parse(name);
  if (absl::StartsWith(name, "*.")) name.remove_prefix(1);
  if (name.front() == '.') return absl::EndsWithIgnoreCase(host, name);
  return absl::EqualsIgnoreCase(host, name) ||
         absl::EndsWithIgnoreCase(host, absl::StrCat(".", name));
}

}  // namespace

std::string Url::ToString() const {
  return absl::StrCat(scheme, "://", JoinHostPort(host, port), path);
}

absl::StatusOr<Url> ParseUrl(absl::string_view text, absl::string_view default_scheme) {
  if (!IsVisibleAscii(text)) {
    return absl::InvalidArgumentError("the URL has a space or a character that needs escaping");
  }
  Url url{.scheme = std::string(default_scheme)};
  if (const size_t end = text.find("://"); end != kNowhere) {
    url.scheme = absl::AsciiStrToLower(text.substr(0, end));
    text.remove_prefix(end + 3);
  }
  url.port = DefaultPort(url.scheme);
  if (url.port == 0) {
    return absl::InvalidArgumentError("the URL's scheme is none of https, http and socks5");
  }
  text = text.substr(0, text.find_first_of("?#"));
  absl::string_view authority = text.substr(0, text.find('/'));
  url.path = std::string(absl::StripSuffix(text.substr(authority.size()), "/"));
  if (const size_t at = authority.rfind('@'); at != kNowhere) {
    const std::pair<absl::string_view, absl::string_view> login =
        absl::StrSplit(authority.substr(0, at), absl::MaxSplits(':', 1));
    // A % that begins no escape stands for itself.
    url.user = PercentDecode(login.first).value_or(std::string(login.first));
    url.password = PercentDecode(login.second).value_or(std::string(login.second));
    authority.remove_prefix(at + 1);
  }
  const auto [host, port] = SplitHostPort(authority);
  if (host.empty()) return absl::InvalidArgumentError("the URL has no host");
  if (!port.empty() && (!absl::SimpleAtoi(port, &url.port) || url.port < 1 || url.port > 65535)) {
    return absl::InvalidArgumentError("the URL's port is not a number from 1 to 65535");
  }
  url.host = std::string(host);
  return url;
}

std::string PercentEncode(absl::string_view text) {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || absl::StrContains("-._~", c)) {
      encoded += c;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

absl::StatusOr<std::string> PercentDecode(absl::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      plain += text[i];
      continue;
    }
    const absl::string_view hex = text.substr(i + 1, 2);
    if (hex.size() != 2 || !std::all_of(hex.begin(), hex.end(), absl::ascii_isxdigit)) {
      return absl::InvalidArgumentError("a % is not followed by two hex digits");
    }
    plain += static_cast<char>(std::stoi(std::string(hex), nullptr, 16));
    i += 2;
  }
  return plain;
}

bool BypassesProxy(absl::string_view no_proxy, absl::string_view host, int port) {
  const std::optional<IpAddress> ip = IpAddress::Parse(host);
  if (host == "localhost" || (ip && ip->is_loopback())) return true;
  const auto entries = absl::StrSplit(no_proxy, ',');
  return std::any_of(entries.begin(), entries.end(), [&](absl::string_view entry) {
    return Exempts(absl::StripAsciiWhitespace(entry), host, port);
  });
}

}  // namespace mooring::base
