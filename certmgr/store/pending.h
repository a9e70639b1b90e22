#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/pki/keys.h"

namespace mooring::certmgr {

// Why a CSR gave no certificate.
struct Refusal {
  enum class Kind { kDenied, kFailed, kUnusable };

  Kind kind = Kind::kDenied;
  std::string csr;
  absl::Time time;
  std::string message;
};

// All that a rotation in progress keeps across restarts. The CSR's name follows from the key.
struct Pending {
  std::shared_ptr<const base::Signer> key;
  int failures = 0;  // CSRs refused since the last certificate.
  std::optional<Refusal> refusal;
};

// The text of PREFIX-pending.key, which docs/certificates.md describes. Parsing fails only if
// there is no key. Other lines that it does not understand cost at most the back-off.
std::string FormatPending(const Pending& pending);
absl::StatusOr<Pending> ParsePending(absl::string_view text);

}  // namespace mooring::certmgr
