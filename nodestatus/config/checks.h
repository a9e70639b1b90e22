#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/net/ip.h"
#include "mooring/facts.h"
#include "nodestatus/config/config.h"

namespace mooring::nodestatus {

// These refuse what the API server would refuse on a Node, and what could not be sent to it. An
// error names the setting, label, address or quantity.
absl::Status CheckConfig(const Config& config);
absl::Status CheckFacts(const Facts& facts);
absl::Status CheckLabel(const std::string& key, const std::string& value);

// Whether the text is a lower-case DNS name, as the names of most objects must be.
bool IsDnsSubdomain(absl::string_view text);

// Whether the NodeRestriction admission plugin lets a node write this label.
bool NodeMaySetLabel(absl::string_view key);

// Parses --node-ip: nothing, one address, or one of each family. A lone 0.0.0.0 or :: only picks
// the family.
absl::StatusOr<std::vector<base::IpAddress>> ParseNodeIps(const std::vector<std::string>& texts);

}  // namespace mooring::nodestatus
