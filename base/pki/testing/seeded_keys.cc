#include "base/pki/testing/seeded_keys.h"

#include "base/pki/boringssl.h"
#include "base/pki/pem.h"
#include "openssl/ec_key.h"
#include "openssl/ecdsa.h"
#include "openssl/nid.h"
#include "openssl/ssl.h"

namespace mooring::sim {
namespace {

class SeededKey final : public base::Signer {
 public:
  explicit SeededKey(bssl::UniquePtr<EC_KEY> key)
      : key_(std::move(key)),
        ordinary_(*base::LoadKey(
            base::EncodePem("EC PRIVATE KEY", base::ToDer(i2d_ECPrivateKey, key_.get())))) {}

  base::KeyType type() const override { return ordinary_->type(); }
  const std::string& public_key() const override { return ordinary_->public_key(); }
  std::string StoredForm() const override { return ordinary_->StoredForm(); }

  absl::StatusOr<std::string> Sign(int scheme, absl::string_view message) const override {
    if (scheme != SSL_SIGN_ECDSA_SECP256R1_SHA256) return ordinary_->Sign(scheme, message);
    const std::string digest = base::Sha256(message);
    const std::string nonce = base::Sha256(StoredForm() + digest);
    const bssl::UniquePtr<ECDSA_SIG> signature(
        ECDSA_sign_with_nonce_and_leak_private_key_for_testing(
            base::Bytes(digest), digest.size(), key_.get(), base::Bytes(nonce), nonce.size()));
    if (!signature) return ordinary_->Sign(scheme, message);
    return base::ToDer(i2d_ECDSA_SIG, signature.get());
  }

 private:
  const bssl::UniquePtr<EC_KEY> key_;
  const std::shared_ptr<const base::Signer> ordinary_;
};

}  // namespace

std::shared_ptr<const base::Signer> KeyFromSeed(absl::string_view seed) {
  const bssl::UniquePtr<EC_GROUP> curve(EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1));
  return std::make_shared<SeededKey>(bssl::UniquePtr<EC_KEY>(
      EC_KEY_derive_from_secret(curve.get(), base::Bytes(seed), seed.size())));
}

}  // namespace mooring::sim
