#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "mooring/facts.h"
#include "nodestatus/config/config.h"

namespace mooring::nodestatus {

// Refuse what a node could never report, naming the label, address or quantity.
absl::Status CheckConfig(const Config& config);
absl::Status CheckFacts(const Facts& facts);
absl::Status CheckLabel(const std::string& key, const std::string& value);

// Whether the NodeRestriction admission plugin lets a node write this label.
bool NodeMaySetLabel(absl::string_view key);

// Parses --node-ip: nothing, one address, or one of each family. A lone 0.0.0.0 or :: only picks
// the family.
absl::StatusOr<std::vector<base::IpAddress>> ParseNodeIps(const std::vector<std::string>& texts);

}  // namespace mooring::nodestatus
