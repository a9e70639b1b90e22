#pragma once

#include <memory>
#include <string>

#include "mooring/key_store.h"

namespace mooring::base {

// Keys in the TPM 2.0 that `tcti` leads to, such as "device:/dev/tpmrm0". A key's reference is its
// TSS2 PRIVATE KEY block. The TPM keeps nothing between calls, so there is nothing to destroy.
// This touches neither the TPM nor its libraries.
std::shared_ptr<KeyStore> NewTpmStore(std::string tcti);

}  // namespace mooring::base
