#pragma once

#include "absl/status/status.h"
#include "certmgr/rotation/slot.h"

namespace mooring::certmgr {

// Keeps a slot filled with a current certificate. Used on the loop, and begins on the next turn.
class Keeper {
 public:
  virtual ~Keeper() = default;

  virtual const CertificateSlot& slot() const = 0;
  // Begins a rotation now, or says why Mooring does not rotate this certificate.
  virtual absl::Status Rotate() = 0;
};

}  // namespace mooring::certmgr
