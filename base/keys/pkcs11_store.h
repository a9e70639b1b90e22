#pragma once

#include <memory>

#include "base/keys/pin_file.h"
#include "base/keys/pkcs11_uri.h"
#include "mooring/key_store.h"

namespace mooring::base {

// Keys in a PKCS #11 token. Each is one private object that cannot be extracted, whose CKA_ID is
// its name. This touches neither the token nor its module.
std::shared_ptr<KeyStore> NewPkcs11Store(Pkcs11Uri uri, PinFile pin);

}  // namespace mooring::base
