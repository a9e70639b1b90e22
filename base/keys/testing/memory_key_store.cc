#include "base/keys/testing/memory_key_store.h"

#include "absl/strings/str_cat.h"
#include "base/pki/boringssl.h"
#include "base/pki/keys.h"
#include "base/util/try.h"
#include "openssl/ec_key.h"
#include "openssl/ecdsa.h"
#include "openssl/nid.h"
#include "openssl/x509.h"

namespace mooring::sim {
namespace {

bssl::UniquePtr<EC_KEY> Derive(const std::string& secret) {
  const bssl::UniquePtr<EC_GROUP> curve(EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1));
  return bssl::UniquePtr<EC_KEY>(
      EC_KEY_derive_from_secret(curve.get(), base::Bytes(secret), secret.size()));
}

absl::Status Absent() { return absl::UnavailableError("the token is unplugged"); }

}  // namespace

class MemoryKeyStore::MemoryKey final : public Key {
 public:
  MemoryKey(std::shared_ptr<MemoryKeyStore> store, std::string name)
      : store_(std::move(store)), name_(std::move(name)) {}

  absl::StatusOr<std::string> Sign(absl::string_view digest) const override {
    if (store_->while_signing) store_->while_signing();
    MOORING_ASSIGN(const std::string secret, store_->SecretOf(name_));
    const std::string nonce = base::Sha256(absl::StrCat(secret, digest));
    const bssl::UniquePtr<ECDSA_SIG> signature(
        ECDSA_sign_with_nonce_and_leak_private_key_for_testing(base::Bytes(digest), digest.size(),
                                                               Derive(secret).get(),
                                                               base::Bytes(nonce), nonce.size()));
    if (!signature) return absl::UnavailableError("the nonce is out of range");
    return base::ToDer(i2d_ECDSA_SIG, signature.get());
  }

 private:
  const std::shared_ptr<MemoryKeyStore> store_;
  const std::string name_;
};

absl::StatusOr<KeyStore::NewKey> MemoryKeyStore::Generate(const std::string& name) {
  if (absent) return Absent();
  base::MutexLock lock(mutex_);
  const std::string secret = secrets_[name] = absl::StrCat(seed_, "/token/", made_++);
  lock.Unlock();
  if (after_generating) MOORING_TRY(after_generating());
  return NewKey{name, base::ToDer(i2d_EC_PUBKEY, Derive(secret).get())};
}

absl::StatusOr<std::shared_ptr<const Key>> MemoryKeyStore::Load(const std::string& reference) {
  MOORING_TRY(SecretOf(reference).status());
  return std::make_shared<MemoryKey>(shared_from_this(), reference);
}

absl::Status MemoryKeyStore::Destroy(const std::string& name) {
  if (absent) return Absent();
  const base::MutexLock lock(mutex_);
  secrets_.erase(name);
  return absl::OkStatus();
}

void MemoryKeyStore::Clear() {
  const base::MutexLock lock(mutex_);
  secrets_.clear();
}

size_t MemoryKeyStore::size() const {
  const base::MutexLock lock(mutex_);
  return secrets_.size();
}

absl::StatusOr<std::string> MemoryKeyStore::SecretOf(const std::string& name) const {
  if (absent) return Absent();
  const base::MutexLock lock(mutex_);
  const auto found = secrets_.find(name);
  if (found == secrets_.end()) return absl::NotFoundError("the token does not have the key");
  return found->second;
}

}  // namespace mooring::sim
