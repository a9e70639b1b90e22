#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/pki/x509.h"
#include "e2e/harness/harness.h"

// The approver's and the signer's parts, played by a test.
namespace mooring::e2e {

inline constexpr char kClientSigner[] = "kubernetes.io/kube-apiserver-client-kubelet";
inline constexpr char kServingSigner[] = "kubernetes.io/kubelet-serving";

struct Csr {
  std::string name;
  Json object;
  base::CertificateRequest request;
  std::string certificate;  // In PEM, once issued.

  bool Has(const std::string& condition) const;  // Approved, Denied or Failed.
  bool pending() const { return object["status"]["conditions"].items().empty(); }
};

// The CSRs to `signer` whose subject is that node, whoever filed them. Oldest first, though a
// second is the finest that the server records.
std::vector<Csr> Csrs(const std::string& node, const std::string& signer);
// Waits for one of them to be pending, and returns the newest such.
Csr AwaitPendingCsr(const std::string& node, const std::string& signer);

// After Approve the controller manager signs it.
void Approve(const Csr& csr);
void Deny(const Csr& csr, const std::string& reason, const std::string& message);
void Fail(const Csr& csr, const std::string& reason, const std::string& message);

// Answers a pending CSR in the real signer's stead and approves it. The certificate is what was
// asked for, valid from five minutes ago for a day, unless `edit` changes it. Returns its PEM.
std::string Sign(const Csr& csr, const std::function<void(base::CertificateSpec&)>& edit = {});
// The same with any text. The API server insists on one well-formed certificate among it.
void Answer(const Csr& csr, const std::string& certificate);

// Whether that node's serving CSRs, pending or to come, are approved without a look.
void AutoApproveServing(const std::string& node, bool on);

}  // namespace mooring::e2e
