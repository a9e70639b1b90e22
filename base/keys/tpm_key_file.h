#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::base {

// The content of a TSS2 PRIVATE KEY block: a loadable key with an empty password, whose parent is
// the standard primary key of the owner hierarchy.
struct TpmKeyFile {
  std::string public_part;   // A marshalled TPM2B_PUBLIC.
  std::string private_part;  // A marshalled TPM2B_PRIVATE, which only that TPM can decrypt.

  std::string ToPem() const;
  static absl::StatusOr<TpmKeyFile> FromPem(absl::string_view pem);
};

}  // namespace mooring::base
