#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/pki/x509.h"
#include "mooring/approval.h"

// The rules that a node's serving and client CSRs have in common.
namespace mooring::approver {

inline constexpr char kNodesGroup[] = "system:nodes";
inline constexpr absl::string_view kNodeUserPrefix = "system:node:";
inline constexpr size_t kMaxNamed = 5;

template <typename... Parts>
RuleResult Result(Outcome outcome, const Parts&... parts) {
  return {.outcome = outcome, .message = absl::StrCat(parts...)};
}

// Lists the first kMaxNamed texts for a message.
std::string QuoteSome(const std::vector<std::string>& texts);

RuleResult CheckSignature(const absl::StatusOr<base::CertificateRequest>& parsed);
RuleResult CheckOrganization(const base::CertificateRequest& parsed);
// `purpose` is "server auth" or "client auth".
RuleResult CheckUsages(const std::vector<std::string>& usages, const std::string& purpose);
RuleResult CheckKeyStrength(const base::CertificateRequest& parsed);
RuleResult CheckNotCa(const base::CertificateRequest& parsed);
RuleResult CheckLifetime(int32_t asked_seconds, int32_t limit_seconds);

// Refuses a value of --max-expiration-sec that no request could meet.
absl::Status CheckLifetimeLimit(int32_t limit_seconds);
// Denies if a rule fails, leaves pending if one waits, and otherwise approves.
Verdict Decide(std::vector<RuleResult> results);

}  // namespace mooring::approver
