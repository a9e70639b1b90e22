#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace mooring::approver {

// Returns the form in which addresses are compared: an IP address in its standard notation, or a
// DNS name in lower case without a trailing dot.
std::string Canonical(absl::string_view address);

// Whether a canonical address is an IP address or a DNS name without a wildcard.
bool IsWellFormed(absl::string_view address);

// Quotes, escapes and shortens a requester's text for a message.
std::string Quote(absl::string_view text);

}  // namespace mooring::approver
