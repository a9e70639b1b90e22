#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/fs/files.h"

namespace mooring::base {

struct ChainCertificate;

enum class CertificateUsage { kServer, kClient };

struct VerifyOptions {
  // Every certificate on the path must allow this, if it lists extended key usages.
  CertificateUsage usage = CertificateUsage::kServer;
  // A host name or IP address that the leaf must be valid for. Empty checks no name.
  std::string name;
  // Every certificate on the path must be valid at this time.
  absl::Time now;
};

// The certificates that a peer's chain must lead to. It verifies chains by the rules of Go's
// crypto/x509, so that it trusts what a kubelet trusts: every certificate in the bundle is a trust
// anchor, and any valid path is enough, in whatever order the certificates come. Immutable, and
// safe on any thread.
class TrustBundle {
 public:
  // Skips damaged certificates, as Go does. Fails if that leaves none.
  static absl::StatusOr<std::shared_ptr<const TrustBundle>> Parse(absl::string_view pem);
  // Reads the system's roots from where Go looks for them, which SSL_CERT_FILE and SSL_CERT_DIR
  // override. This blocks.
  static absl::StatusOr<std::shared_ptr<const TrustBundle>> System(Files& files);

  // Verifies a peer's certificates, in DER with the leaf first. Fails with OutOfRange if the chain
  // would be trusted but for a validity period, and with PermissionDenied for any other fault. The
  // work is bounded, whatever the peer sent.
  absl::Status Verify(const std::vector<std::string>& chain, const VerifyOptions& options) const;

 private:
  // Returns the error of the first certificate that it skipped, or OK.
  absl::Status Add(absl::string_view pem);

  std::vector<std::shared_ptr<const ChainCertificate>> anchors_;
};

}  // namespace mooring::base
