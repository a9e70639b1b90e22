#include "certmgr/approval/request_rules.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "certmgr/approval/address.h"

namespace mooring::approver {
namespace {

constexpr int kMinRsaBits = 2048;
constexpr int kMinEcdsaBits = 256;
// The API server refuses a request for a shorter lifetime.
constexpr int32_t kShortestLifetimeSeconds = 600;

}  // namespace

std::string QuoteSome(const std::vector<std::string>& texts) {
  std::vector<std::string> quoted;
  for (size_t i = 0; i < std::min(texts.size(), kMaxNamed); ++i) quoted.push_back(Quote(texts[i]));
  if (texts.size() > kMaxNamed) quoted.emplace_back("...");
  return absl::StrCat("[", absl::StrJoin(quoted, ", "), "]");
}

RuleResult CheckSignature(const absl::StatusOr<base::CertificateRequest>& parsed) {
  if (!parsed.ok()) return Result(Outcome::kFail, parsed.status().message());
  if (parsed->signature_valid) return {};
  return Result(Outcome::kFail, "the request is not signed by its own key");
}

RuleResult CheckOrganization(const base::CertificateRequest& parsed) {
  const std::vector<std::string>& organizations = parsed.names.organizations;
  if (organizations != std::vector<std::string>{kNodesGroup}) {
    return Result(Outcome::kFail, "the organisations are ", QuoteSome(organizations), ", not just ",
                  kNodesGroup);
  }
  if (!parsed.other_subject_fields) return {};
  return Result(Outcome::kFail, "the subject has more than an organisation and one common name");
}

RuleResult CheckUsages(const std::vector<std::string>& usages, const std::string& purpose) {
  std::set<std::string> distinct(usages.begin(), usages.end());
  // Older kubelets ask for this with any key, and the signer takes both sets.
  distinct.erase("key encipherment");
  if (distinct == std::set<std::string>{"digital signature", purpose}) return {};
  return Result(Outcome::kFail, "the usages are ", QuoteSome(usages),
                ", not digital signature and ", purpose, ", with or without key encipherment");
}

RuleResult CheckKeyStrength(const base::CertificateRequest& parsed) {
  if (parsed.key_type == base::KeyType::kEd25519) return {};
  const bool rsa = parsed.key_type == base::KeyType::kRsa;
  const int least = rsa ? kMinRsaBits : kMinEcdsaBits;
  if (parsed.key_bits >= least) return {};
  return Result(Outcome::kFail, "the ", rsa ? "RSA" : "ECDSA", " key has ", parsed.key_bits,
                " bits, and needs ", least);
}

RuleResult CheckNotCa(const base::CertificateRequest& parsed) {
  if (!parsed.requests_ca) return {};
  return Result(Outcome::kFail, "the request asks for a CA certificate");
}

RuleResult CheckLifetime(int32_t asked_seconds, int32_t limit_seconds) {
  if (asked_seconds <= limit_seconds) return {};
  return Result(Outcome::kFail, "the request asks for ", asked_seconds,
                " s, and --max-expiration-sec is ", limit_seconds);
}

absl::Status CheckLifetimeLimit(int32_t limit_seconds) {
  if (limit_seconds >= kShortestLifetimeSeconds) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("--max-expiration-sec must be at least ", kShortestLifetimeSeconds));
}

Verdict Decide(std::vector<RuleResult> results) {
  Verdict verdict{.decision = Decision::kApprove, .results = std::move(results)};
  for (const Outcome outcome : {Outcome::kFail, Outcome::kWait}) {
    const auto first = std::ranges::find(verdict.results, outcome, &RuleResult::outcome);
    if (first == verdict.results.end()) continue;
    verdict.decision = outcome == Outcome::kFail ? Decision::kDeny : Decision::kPending;
    verdict.rule = first->rule;
    verdict.message = first->message;
    break;
  }
  return verdict;
}

}  // namespace mooring::approver
