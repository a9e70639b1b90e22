#include "certmgr/approver/objects.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/util/text.h"
#include "kube/api/api.h"
#include "proto/event.pb.h"

namespace mooring::approver {
namespace {

constexpr char kComponent[] = "mooring-approver";

// A rule's message may quote text that the requester chose.
std::string Explanation(const Verdict& verdict) {
  return base::Printable(absl::StrCat(verdict.rule, ": ", verdict.message));
}

api::Event PendingEvent(const api::ObjectMeta& csr, const Verdict& verdict, absl::Time now) {
  api::Event event;
  event.mutable_metadata()->set_name(
      absl::StrCat("csr-", csr.uid(), ".", absl::AsciiStrToLower(verdict.rule)));
  api::ObjectReference& object = *event.mutable_involved_object();
  object.set_api_version(std::string(kube::kCsrs.api_version));
  object.set_kind(std::string(kube::kCsrs.kind));
  object.set_name(csr.name());
  object.set_uid(csr.uid());
  event.set_type("Warning");
  event.set_reason("ApprovalPending");
  event.set_message(Explanation(verdict));
  event.mutable_source()->set_component(kComponent);
  event.set_reporting_component(kComponent);
  *event.mutable_first_timestamp() = *event.mutable_last_timestamp() = kube::ToTime(now);
  event.set_count(1);
  return event;
}

}  // namespace

Request ToRequest(const api::Csr& csr) {
  const api::CsrSpec& spec = csr.spec();
  Request request{.signer_name = spec.signer_name(),
                  .username = spec.username(),
                  .groups = {spec.groups().begin(), spec.groups().end()},
                  .usages = {spec.usages().begin(), spec.usages().end()},
                  .pem = spec.request()};
  if (spec.has_expiration_seconds()) request.expiration_seconds = spec.expiration_seconds();
  return request;
}

const api::CsrCondition* Settlement(const api::Csr& csr) {
  for (const api::CsrCondition& condition : csr.status().conditions()) {
    const std::string& type = condition.type();
    if (type == "Approved" || type == "Denied" || type == "Failed") return &condition;
  }
  return nullptr;
}

absl::string_view DecisionName(Decision decision) {
  switch (decision) {
    case Decision::kApprove:
      return "approve";
    case Decision::kDeny:
      return "deny";
    case Decision::kPending:
      return "pending";
    case Decision::kIgnore:
      break;
  }
  return "ignore";
}

kube::Request RecordVerdict(api::Csr csr, const Verdict& verdict, absl::Time now) {
  if (verdict.decision == Decision::kPending) {
    return kube::Create(kube::kEvents, PendingEvent(csr.metadata(), verdict, now));
  }
  const bool approve = verdict.decision == Decision::kApprove;
  api::CsrCondition& condition = *csr.mutable_status()->add_conditions();
  condition.set_type(approve ? "Approved" : "Denied");
  condition.set_status("True");
  condition.set_reason(approve ? "MooringApproved" : "MooringDenied");
  condition.set_message(approve ? "every rule holds" : Explanation(verdict));
  *condition.mutable_last_update_time() = kube::ToTime(now);
  return kube::Update(kube::kCsrs, csr.metadata().name(), csr, "approval");
}

}  // namespace mooring::approver
