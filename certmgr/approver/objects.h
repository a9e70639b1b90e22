#pragma once

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "kube/wire/request.h"
#include "mooring/approval.h"
#include "proto/csr.pb.h"

// Converts between the policy's types and the API's.
namespace mooring::approver {

Request ToRequest(const api::Csr& csr);

// Returns the Approved, Denied or Failed condition that has settled the CSR, or null.
const api::CsrCondition* Settlement(const api::Csr& csr);

// Returns "approve", "deny", "pending" or "ignore".
absl::string_view DecisionName(Decision decision);

// Returns the write that records a verdict. An approval or denial carries the version that was
// judged. A pending CSR gets an Event named after it and the rule, so that replicas and restarts
// add no more.
kube::Request RecordVerdict(api::Csr csr, const Verdict& verdict, absl::Time now);

}  // namespace mooring::approver
