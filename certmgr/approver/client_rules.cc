#include "certmgr/approver/client_rules.h"

#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/pki/pem.h"
#include "base/pki/x509.h"
#include "base/util/text.h"
#include "certmgr/approval/address.h"
#include "certmgr/approval/request_rules.h"
#include "certmgr/machine/evidence.h"
#include "kube/api/api.h"

namespace mooring::approver {
namespace {

constexpr absl::Duration kMaxEvidenceAge = absl::Minutes(5);

struct Case {
  const api::Csr& csr;
  const Machines& machines;
  int32_t max_expiration_seconds;
  absl::Time created;
  absl::StatusOr<base::CertificateRequest> parsed;
  absl::StatusOr<certmgr::Evidence> evidence;
  bool evidence_fits = false;
  std::string node_name;  // Empty unless the common name is a node's.
};

RuleResult Signature(const Case& c) { return CheckSignature(c.parsed); }
RuleResult Organization(const Case& c) { return CheckOrganization(*c.parsed); }
RuleResult KeyStrength(const Case& c) { return CheckKeyStrength(*c.parsed); }
RuleResult NotCa(const Case& c) { return CheckNotCa(*c.parsed); }
RuleResult Usages(const Case& c) {
  return CheckUsages({c.csr.spec().usages().begin(), c.csr.spec().usages().end()}, "client auth");
}
RuleResult Lifetime(const Case& c) {
  return CheckLifetime(c.csr.spec().expiration_seconds(), c.max_expiration_seconds);
}

// Anyone who may file a CSR may ask, since the evidence is the proof.
RuleResult Requester(const Case& c) {
  const std::string& name = c.parsed->names.common_name;
  const std::string& user = c.csr.spec().username();
  if (c.node_name.empty())
    return Result(Outcome::kFail, "the common name ", Quote(name), " is not system:node:NAME");
  if (!absl::StartsWith(user, kNodeUserPrefix) || user == name) return {};
  return Result(Outcome::kFail, "the node ", Quote(user), " asks to be ", Quote(name));
}

RuleResult AlternativeNames(const Case& c) {
  const base::CertificateRequest& request = *c.parsed;
  if (request.names.dns_names.empty() && request.names.ip_addresses.empty() &&
      request.emails.empty() && request.uris.empty() && !request.other_alternative_names) {
    return {};
  }
  return Result(Outcome::kFail, "a node's client certificate has no SAN");
}

// A CSR without evidence may be a stock kubelet's, which something else approves.
RuleResult Evidence(const Case& c) {
  const absl::Status& status = c.evidence.status();
  if (absl::IsNotFound(status)) {
    return Result(Outcome::kWait,
                  "the CSR has no evidence of a machine key; run `mooring enroll` on the machine");
  }
  if (!status.ok()) {
    return Result(absl::IsUnimplemented(status) ? Outcome::kWait : Outcome::kFail,
                  "the evidence cannot be read: ", status.message());
  }
  if (c.evidence_fits) return {};
  return Result(Outcome::kFail, "the evidence was not signed for this CSR");
}

RuleResult EvidenceTime(const Case& c) {
  if (absl::AbsDuration(c.created - c.evidence->time) <= kMaxEvidenceAge) return {};
  return Result(Outcome::kFail, "the evidence is dated ", base::Rfc3339(c.evidence->time),
                ", which is over 5 minutes from the CSR's creation at ", base::Rfc3339(c.created));
}

// Returns why the machine's certificate does not admit it, or "".
std::string CertificateProblem(const Case& c) {
  const std::vector<std::string>& chain = c.evidence->chain;
  if (chain.empty()) return "it has no certificate (mooring enroll --certificate)";
  const absl::Status trusted =
      c.machines.ca->Verify(chain, {.usage = base::CertificateUsage::kClient, .now = c.created});
  if (!trusted.ok())
    return absl::StrCat("--machine-ca does not vouch for its certificate: ", trusted.message());
  const auto leaf = base::ParseCertificates(base::EncodePem("CERTIFICATE", chain.front()));
  if (!leaf.ok() || leaf->front().public_key != c.evidence->public_key)
    return "its certificate is for another key";
  const std::string& name = leaf->front().names.common_name;
  if (absl::StripPrefix(name, kNodeUserPrefix) == c.node_name) return "";
  return "its certificate names " + Quote(name);
}

// A line in the list outranks the CA, so that one machine can be shut out.
RuleResult Machine(const Case& c) {
  const std::string node = Quote(c.node_name);
  const std::string add =
      absl::StrCat("add the line \"", certmgr::MachineLine(c.node_name, c.evidence->public_key),
                   "\" to the --machines file");
  if (const auto& list = c.machines.fingerprints; list && list->contains(c.node_name)) {
    const std::string& listed = list->at(c.node_name);
    if (listed == certmgr::Fingerprint(c.evidence->public_key)) return {};
    if (listed == kRevoked)
      return Result(Outcome::kWait, "machine ", node, " is listed as revoked");
    return Result(Outcome::kWait, "machine ", node,
                  " is listed with another key; if `mooring enroll` ",
                  "there shows that it has this new one, remove its line and ", add);
  }
  const std::string problem = c.machines.ca ? CertificateProblem(c) : "it is not listed";
  if (problem.empty()) return {};
  return Result(Outcome::kWait, "machine ", node, " is unknown: ", problem,
                "; if `mooring enroll` there prints the same, ", add);
}

// What a rule needs in order to run. Each value includes the ones before it.
enum class Needs { kNothing, kParsedRequest, kEvidence };

struct Rule {
  const char* name;
  Needs needs;
  RuleResult (*apply)(const Case&);
};

constexpr Rule kRules[] = {
    {"Signature", Needs::kNothing, Signature},
    {"Requester", Needs::kParsedRequest, Requester},
    {"Organization", Needs::kParsedRequest, Organization},
    {"Usages", Needs::kNothing, Usages},
    {"KeyStrength", Needs::kParsedRequest, KeyStrength},
    {"NotCA", Needs::kParsedRequest, NotCa},
    {"AlternativeNames", Needs::kParsedRequest, AlternativeNames},
    {"Lifetime", Needs::kNothing, Lifetime},
    {"Evidence", Needs::kNothing, Evidence},
    {"EvidenceTime", Needs::kEvidence, EvidenceTime},
    {"Machine", Needs::kEvidence, Machine},
};

// Another rule fails or waits on anything that this reports, so a skip never leads to approval.
absl::string_view Missing(const Case& c, Needs needs) {
  if (needs >= Needs::kParsedRequest && !c.parsed.ok()) return "the request cannot be read";
  if (needs < Needs::kEvidence) return "";
  if (c.node_name.empty()) return "the request names no node";
  return c.evidence_fits ? "" : "there is no evidence for this CSR";
}

}  // namespace

ClientVerdict JudgeClientCsr(const api::Csr& csr, const Machines& machines,
                             int32_t max_expiration_seconds) {
  Case c{.csr = csr,
         .machines = machines,
         .max_expiration_seconds = max_expiration_seconds,
         .created = kube::FromTime(csr.metadata().creation_timestamp()),
         .parsed = base::ParseCertificateRequest(csr.spec().request()),
         .evidence = certmgr::Evidence::Of(csr)};
  c.evidence_fits = c.evidence.ok() && c.evidence->Covers(csr);
  absl::string_view name = c.parsed.ok() ? absl::string_view(c.parsed->names.common_name) : "";
  if (absl::ConsumePrefix(&name, kNodeUserPrefix) && IsWellFormed(std::string(name)))
    c.node_name = std::string(name);

  std::vector<RuleResult> results;
  for (const Rule& rule : kRules) {
    const absl::string_view missing = Missing(c, rule.needs);
    results.push_back(missing.empty() ? rule.apply(c) : Result(Outcome::kSkip, missing));
    results.back().rule = rule.name;
  }
  return {Decide(std::move(results)), c.node_name};
}

}  // namespace mooring::approver
