#include "base/pki/p256.h"

#include "absl/cleanup/cleanup.h"
#include "base/pki/boringssl.h"
#include "openssl/bn.h"
#include "openssl/ec_key.h"
#include "openssl/ecdsa.h"
#include "openssl/err.h"
#include "openssl/nid.h"
#include "openssl/x509.h"

namespace mooring::base {
namespace {

bssl::UniquePtr<BIGNUM> Number(absl::string_view bytes) {
  return bssl::UniquePtr<BIGNUM>(BN_bin2bn(Bytes(bytes), bytes.size(), nullptr));
}

// Null if it is not a P-256 key.
bssl::UniquePtr<EC_KEY> Decode(absl::string_view public_key) {
  const absl::Cleanup clear_errors = ERR_clear_error;
  bssl::UniquePtr<EC_KEY> key = FromDer(d2i_EC_PUBKEY, public_key);
  const bool fits = key &&
                    EC_GROUP_get_curve_name(EC_KEY_get0_group(key.get())) == NID_X9_62_prime256v1 &&
                    ToDer(i2d_EC_PUBKEY, key.get()) == public_key;
  return fits ? std::move(key) : nullptr;
}

}  // namespace

bool IsP256Key(absl::string_view public_key) { return Decode(public_key) != nullptr; }

absl::StatusOr<std::string> P256KeyFromPoint(absl::string_view x, absl::string_view y) {
  const absl::Cleanup clear_errors = ERR_clear_error;
  const bssl::UniquePtr<EC_KEY> key(EC_KEY_new_by_curve_name(NID_X9_62_prime256v1));
  if (EC_KEY_set_public_key_affine_coordinates(key.get(), Number(x).get(), Number(y).get()) != 1)
    return absl::InvalidArgumentError("the public key is not a point on P-256");
  return ToDer(i2d_EC_PUBKEY, key.get());
}

std::string EncodeEcdsaSignature(absl::string_view r, absl::string_view s) {
  const bssl::UniquePtr<ECDSA_SIG> signature(ECDSA_SIG_new());
  ECDSA_SIG_set0(signature.get(), Number(r).release(), Number(s).release());
  return ToDer(i2d_ECDSA_SIG, signature.get());
}

bool VerifyP256(absl::string_view public_key, absl::string_view digest,
                absl::string_view signature) {
  const absl::Cleanup clear_errors = ERR_clear_error;
  const bssl::UniquePtr<EC_KEY> key = Decode(public_key);
  return key && ECDSA_verify(0, Bytes(digest), digest.size(), Bytes(signature), signature.size(),
                             key.get()) == 1;
}

}  // namespace mooring::base
