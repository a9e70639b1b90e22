#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/pki/trust_bundle.h"
#include "base/pki/x509.h"
#include "base/thread/mutex.h"

namespace mooring::kubelet {

// The CAs whose client certificates the secure port accepts. Safe on any thread.
class ClientCa {
 public:
  // Replaces the CAs, and returns whether that changed them. After an error the old ones stay.
  absl::StatusOr<bool> Trust(const absl::StatusOr<std::string>& pem);

  // Returns the subject of a client's chain (in DER, leaf first) if the CAs vouch for it.
  // `now` is this machine's time, which it corrects by the skew that Follow has learnt.
  absl::StatusOr<base::Names> Verify(const std::vector<std::string>& chain, absl::Time now) const;

  // Keeps the CAs equal to the file's, and judges dates by the cluster's clock. While the file is
  // unusable, it shows the wait ClientCaUnusable. On the loop.
  base::Handle Follow(base::Env& env, const std::string& path);

 private:
  mutable base::Mutex mutex_;
  std::string pem_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const base::TrustBundle> roots_ ABSL_GUARDED_BY(mutex_);
  absl::Duration clock_skew_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mooring::kubelet
