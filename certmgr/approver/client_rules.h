#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "certmgr/approver/machines.h"
#include "mooring/approval.h"
#include "proto/csr.pb.h"

namespace mooring::approver {

inline constexpr absl::string_view kClientSigner = "kubernetes.io/kube-apiserver-client-kubelet";

struct ClientVerdict {
  Verdict verdict;
  std::string node_name;  // The node that it asks to be, or "".
};

// Decides whether a CSR for kClientSigner comes from the machine whose name it asks for. It reads
// no clock: the time of the evidence is compared with the time at which the CSR was created.
ClientVerdict JudgeClientCsr(const api::Csr& csr, const Machines& machines,
                             int32_t max_expiration_seconds);

}  // namespace mooring::approver
