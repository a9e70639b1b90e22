#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/net/ip.h"
#include "mooring/approval.h"

namespace re2 {
class RE2;
}  // namespace re2

namespace mooring::approver {

// The one rule whose result depends on Nodes other than the requester.
inline constexpr char kUncontestedRule[] = "Uncontested";

struct Policy::Settings {
  PolicyOptions options;
  std::vector<base::IpPrefix> prefixes;
  std::shared_ptr<const re2::RE2> regex;
  std::set<std::string> reserved;  // Canonical.
  std::vector<base::IpPrefix> reserved_ranges;
};

// Returns the result of each rule, the most fundamental first.
std::vector<RuleResult> ApplyRules(const Policy::Settings& settings, const Request& request,
                                   const Cluster& cluster);

}  // namespace mooring::approver
