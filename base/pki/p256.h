#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// ECDSA on P-256, in the forms that hardware uses. A public key is a SubjectPublicKeyInfo in DER,
// a signature is an ECDSA-Sig-Value in DER, and numbers are big-endian.
namespace mooring::base {

// Whether it is a P-256 key in the one encoding that a certificate would give it.
bool IsP256Key(absl::string_view public_key);

absl::StatusOr<std::string> P256KeyFromPoint(absl::string_view x, absl::string_view y);
std::string EncodeEcdsaSignature(absl::string_view r, absl::string_view s);

bool VerifyP256(absl::string_view public_key, absl::string_view digest,
                absl::string_view signature);

}  // namespace mooring::base
