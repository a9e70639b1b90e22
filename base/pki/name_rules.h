#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

// How the alternative names of a certificate are matched against a host and against the name
// constraints of a CA. The rules are those of Go's crypto/x509.
namespace mooring::base {

// A subject alternative name, or a name constraint.
struct GeneralName {
  enum class Type { kDns, kIp, kEmail, kUri };

  Type type = Type::kDns;
  // An IP address is 4 or 16 bytes. An IP constraint is an address followed by its mask.
  std::string value;

  bool operator==(const GeneralName&) const = default;
};

struct NameConstraints {
  std::vector<GeneralName> permitted;
  std::vector<GeneralName> excluded;

  size_t size() const { return permitted.size() + excluded.size(); }
};

// Succeeds if one of `names` covers `host`, which is a DNS name or an IP address.
absl::Status CheckHost(const std::vector<GeneralName>& names, absl::string_view host);

bool IsValidConstraint(const GeneralName& constraint);

// Succeeds if no constraint excludes `name`, and one permits it if any is of its type. A name that
// cannot be parsed fails.
absl::Status CheckConstraints(const NameConstraints& constraints, const GeneralName& name);

}  // namespace mooring::base
