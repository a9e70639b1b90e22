#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/pki/x509.h"

namespace mooring::kubelet {

// The authorities whose client certificates the secure port believes. Safe on any thread.
class ClientCa {
 public:
  // After an error it trusts what it did before.
  absl::Status Trust(absl::string_view pem);

  // Whom a chain in DER, leaf first, vouches for as a client at `now`.
  absl::StatusOr<base::Names> Verify(const std::vector<std::string>& chain, absl::Time now) const;

 private:
  struct Roots;

  mutable std::mutex mutex_;
  std::shared_ptr<const Roots> roots_;
};

}  // namespace mooring::kubelet
