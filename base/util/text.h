#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace mooring::base {

// Makes text from outside safe to show on one line of a terminal, a log or an HTTP reply. Control
// characters, Unicode's line separators and direction overrides, and bytes that are not UTF-8
// become escapes such as \n, \x1b and \u009b. Applying it a second time changes nothing.
std::string Printable(absl::string_view text);

// Printable(text) in double quotes, with its own quotes and backslashes escaped.
std::string Quoted(absl::string_view text);

// At most the first `limit` bytes, cut between characters, with "..." added if anything was cut.
std::string Truncated(absl::string_view text, size_t limit);

// Whether every character is printable ASCII other than a space, so that the text cannot end a
// header or a request line.
bool IsVisibleAscii(absl::string_view text);

// The time in UTC, to the second, as in 2030-01-02T15:04:05Z.
std::string Rfc3339(absl::Time time);

}  // namespace mooring::base
