#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace mooring::approver {

// The one spelling in which addresses are compared: an IP by its value, and a DNS name in lower
// case without a last dot.
std::string Canonical(absl::string_view address);

// Whether a canonical address is an IP or a plain DNS name, which a wildcard is not.
bool IsWellFormed(absl::string_view address);

// Text from a requester as it may appear in a message: quoted, escaped and of bounded length.
std::string Quote(absl::string_view text);

}  // namespace mooring::approver
