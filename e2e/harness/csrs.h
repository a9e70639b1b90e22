#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/pki/x509.h"
#include "e2e/harness/harness.h"

// Lets a test file CSRs, and act as their approver and their signer.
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

// A CSR for a test to file.
struct NewCsr {
  std::string request;  // In PEM.
  std::string name;     // If this is empty, the server generates one.
  std::string signer = kServingSigner;
  std::vector<std::string> usages = {"digital signature", "server auth"};
  int expiration_seconds = 0;  // Zero leaves the lifetime to the signer.

  // Returns the body of the POST to kCsrs.
  std::string ToJson() const;
};

// Returns the CSRs to `signer` whose subject is that node, whoever filed them. They are sorted by
// their creation time, which the server records only to the second.
std::vector<Csr> Csrs(const std::string& node, const std::string& signer);
// Waits for one of them to be pending, and returns the newest such.
Csr AwaitPendingCsr(const std::string& node, const std::string& signer);

// After Approve the controller manager signs it.
void Approve(const Csr& csr);
void Deny(const Csr& csr, const std::string& reason, const std::string& message);
void Fail(const Csr& csr, const std::string& reason, const std::string& message);

// Signs a pending CSR in place of the real signer, and approves it. The certificate is what was
// asked for, valid from five minutes ago for a day, unless `edit` changes it. Returns its PEM.
std::string Sign(const Csr& csr, const std::function<void(base::CertificateSpec&)>& edit = {});
// Does the same with any text, as long as it holds one well-formed certificate.
void Answer(const Csr& csr, const std::string& certificate);

// Sets whether that node's serving CSRs, pending or future, are approved without any check.
void AutoApproveServing(const std::string& node, bool on);

}  // namespace mooring::e2e
