#include <algorithm>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/thread/no_throw.h"
#include "base/util/try.h"
#include "certmgr/approval/address.h"
#include "certmgr/approval/request_rules.h"
#include "certmgr/approval/rules.h"
#include "mooring/approval.h"
#include "re2/re2.h"

namespace mooring::approver {
namespace {

absl::Status CheckSourceOfTruth(const PolicyOptions& options) {
  const bool by_prefix = !options.provider_ip_prefixes.empty();
  if (!options.provider_regex.empty() && !by_prefix) {
    return absl::InvalidArgumentError("--provider-regex needs --provider-ip-prefixes");
  }
  const bool sources[] = {options.use_inventory, by_prefix, options.trust_node_status};
  if (std::ranges::count(sources, true) == 1) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "a node writes its own addresses, so choose exactly one source of truth: --inventory FILE, "
      "--provider-ip-prefixes (with --provider-regex) or --trust-node-status");
}

absl::Status ReadProvider(Policy::Settings& settings) {
  for (const std::string& text : settings.options.provider_ip_prefixes) {
    const std::optional<base::IpPrefix> prefix = base::IpPrefix::Parse(text);
    if (!prefix) {
      return absl::InvalidArgumentError(absl::StrCat("--provider-ip-prefixes: ", Quote(text),
                                                     " is not a range such as 10.0.0.0/16"));
    }
    settings.prefixes.push_back(*prefix);
  }
  if (settings.options.provider_regex.empty()) return absl::OkStatus();
  RE2::Options syntax(RE2::Quiet);
  syntax.set_case_sensitive(false);
  settings.regex = std::make_shared<const RE2>(settings.options.provider_regex, syntax);
  if (settings.regex->ok()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("--provider-regex: ", settings.regex->error()));
}

absl::Status ReadReserved(Policy::Settings& settings) {
  for (const std::string& text : settings.options.reserved_sans) {
    if (std::string address = Canonical(text); IsWellFormed(address)) {
      settings.reserved.insert(std::move(address));
    } else if (const std::optional<base::IpPrefix> range = base::IpPrefix::Parse(text)) {
      settings.reserved_ranges.push_back(*range);
    } else {
      return absl::InvalidArgumentError(absl::StrCat(
          "--reserved-sans: ", Quote(text), " is not a DNS name, an IP address or a CIDR range"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Policy> Policy::Create(PolicyOptions options) {
  MOORING_TRY(CheckSourceOfTruth(options));
  MOORING_TRY(CheckLifetimeLimit(options.max_expiration_seconds));
  return base::NoThrow([&]() -> absl::StatusOr<Policy> {
    auto settings = std::make_shared<Settings>();
    settings->options = std::move(options);
    MOORING_TRY(ReadProvider(*settings));
    MOORING_TRY(ReadReserved(*settings));
    return Policy(std::move(settings));
  });
}

Verdict Policy::Judge(const Request& request, const Cluster& cluster) const {
  if (request.signer_name != kServingSigner) {
    return {.message = absl::StrCat("the signer is ", Quote(request.signer_name))};
  }
  return Decide(ApplyRules(*settings_, request, cluster));
}

}  // namespace mooring::approver
