#pragma once

#include <memory>
#include <string>

#include "absl/time/time.h"
#include "base/pki/x509.h"

namespace mooring::sim {

// Describes a certificate for a test. Equal descriptions give equal pairs.
struct TestPair {
  std::string key = "key";  // The seed of its key.
  base::Names names = {.common_name = "system:node:n", .organizations = {"system:nodes"}};
  absl::Time not_before = absl::UnixEpoch();
  absl::Duration lifetime = absl::Hours(24 * 365 * 100);
  const base::KeyPair* issuer = nullptr;  // Null: it is self-signed.

  std::shared_ptr<const base::KeyPair> Make() const;
};

}  // namespace mooring::sim
