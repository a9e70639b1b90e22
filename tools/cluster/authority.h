#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/pki/x509.h"

namespace mooring::cluster {

// A certificate authority for tests. It is immutable, so any thread may use it.
class Authority {
 public:
  static absl::StatusOr<Authority> Create(const std::string& common_name);

  // Both are in PEM.
  const std::string& certificate() const { return certificate_; }
  std::string key() const { return pair_->key->StoredForm(); }

  // Signs `spec` with a random serial number, and changes nothing else in it.
  absl::StatusOr<std::string> Sign(base::CertificateSpec spec) const;

  // Returns a certificate for clients and servers, followed by its new key, in PEM.
  absl::StatusOr<std::string> Issue(const base::Names& names,
                                    absl::Time not_before = absl::Now() - absl::Hours(1),
                                    absl::Time not_after = absl::Now() + absl::Hours(8760)) const;

 private:
  std::string certificate_;
  std::shared_ptr<const base::KeyPair> pair_;
};

}  // namespace mooring::cluster
