#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/pki/keys.h"
#include "proto/csr.pb.h"

// A machine key's statement that it wants one particular CSR. docs/machine-identity.md specifies
// the format.
namespace mooring::certmgr {

inline constexpr char kEvidenceAnnotation[] = "mooring/machine-evidence";

struct Evidence {
  absl::Time time;         // When it was signed, to the second, by the API server's clock.
  std::string public_key;  // The machine key's SubjectPublicKeyInfo, in DER.
  std::string signature;
  std::vector<std::string> chain;  // The machine key's certificates in DER, leaf first, if any.

  // Signs `csr`, which has its name and its spec. Blocks if the key is in a key store.
  static absl::StatusOr<Evidence> Sign(const api::Csr& csr, const base::Signer& machine_key,
                                       std::vector<std::string> chain, absl::Time now);
  // Whether the signature is for this CSR. It says nothing of the time or of whose key it is.
  bool Covers(const api::Csr& csr) const;

  std::string Format() const;
  // Fails with Unimplemented for a later version of the format, and else with InvalidArgument.
  static absl::StatusOr<Evidence> Parse(absl::string_view text);
  // Parses the CSR's annotation. Fails with NotFound if there is none.
  static absl::StatusOr<Evidence> Of(const api::Csr& csr);
};

// Returns "sha256:HEX" for a SubjectPublicKeyInfo.
std::string Fingerprint(absl::string_view public_key);
// Returns the line that `mooring enroll` prints and the approver reads.
std::string MachineLine(absl::string_view node_name, absl::string_view public_key);

}  // namespace mooring::certmgr
