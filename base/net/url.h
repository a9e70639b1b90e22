#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::base {

// The URL of an API server or a proxy.
struct Url {
  std::string scheme;  // https, http, socks5 or socks5h.
  std::string user;    // Decoded, as is the password.
  std::string password;
  std::string host;  // Without brackets.
  int port = 0;      // The scheme's own, if the text has none.
  std::string path;  // Without a last slash.

  // Leaves out the user and password, so it may be logged.
  std::string ToString() const;
};

// Errors never quote the text, which may hold a password.
absl::StatusOr<Url> ParseUrl(absl::string_view text, absl::string_view default_scheme);

// Percent-encodes text for a path segment or a query value.
std::string PercentEncode(absl::string_view text);
// Undoes that. Fails on a % that two hex digits do not follow, and does not quote the text.
absl::StatusOr<std::string> PercentDecode(absl::string_view text);

// Whether a NO_PROXY list, read as Go reads it, exempts this host. Loopback is always exempt.
bool BypassesProxy(absl::string_view no_proxy, absl::string_view host, int port);

}  // namespace mooring::base
