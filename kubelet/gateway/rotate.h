#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "base/event/handle.h"
#include "certmgr/rotation/keeper.h"
#include "mooring/status.h"

namespace mooring::kubelet {

// Begins a rotation, and calls `done` once the new certificate is in use. If the keeper refuses, or
// is null because the node has no serving certificate, `done` gets an error before this returns.
// Dropping the handle does not stop the rotation. Used on the loop.
base::Handle RotateCertificate(certmgr::Keeper* keeper,
                               std::function<void(absl::StatusOr<CertificateInfo>)> done);

}  // namespace mooring::kubelet
