#include "kubelet/gateway/rotate.h"

#include <memory>
#include <optional>
#include <utility>

namespace mooring::kubelet {

base::Handle RotateCertificate(certmgr::Keeper* keeper,
                               std::function<void(absl::StatusOr<CertificateInfo>)> done) {
  if (keeper == nullptr) {
    done(absl::FailedPreconditionError("this node has no secure port"));
    return {};
  }
  const certmgr::CertificateSlot& slot = keeper->slot();
  const auto old = slot.pair();
  if (const absl::Status refused = keeper->Rotate(); !refused.ok()) {
    done(refused);
    return {};
  }
  return slot.Subscribe([&slot, old, done = std::move(done), reported = std::make_shared<bool>()] {
    const std::optional<CertificateInfo> info = slot.info();
    if (*reported || !info || (old && slot.pair()->leaf().der == old->leaf().der)) return;
    *reported = true;
    done(*info);
  });
}

}  // namespace mooring::kubelet
