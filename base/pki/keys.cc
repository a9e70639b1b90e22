#include "base/pki/keys.h"

#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/pki/boringssl.h"
#include "base/pki/key_reference.h"
#include "base/pki/pem.h"
#include "base/util/try.h"
#include "openssl/ec_key.h"
#include "openssl/err.h"
#include "openssl/evp.h"
#include "openssl/rsa.h"
#include "openssl/sha.h"
#include "openssl/ssl.h"
#include "openssl/x509.h"

namespace mooring::base {
namespace {

constexpr absl::string_view kEcLabel = "EC PRIVATE KEY";
constexpr absl::string_view kRsaLabel = "RSA PRIVATE KEY";

class SoftwareKey final : public Signer {
 public:
  SoftwareKey(KeyType type, bssl::UniquePtr<EVP_PKEY> key, std::string stored_form)
      : type_(type),
        key_(std::move(key)),
        public_key_(ToDer(i2d_PUBKEY, key_.get())),
        stored_form_(std::move(stored_form)) {}

  KeyType type() const override { return type_; }
  const std::string& public_key() const override { return public_key_; }
  std::string StoredForm() const override { return stored_form_; }

  absl::StatusOr<std::string> Sign(int scheme, absl::string_view message) const override {
    const auto algorithm = static_cast<uint16_t>(scheme);
    bssl::ScopedEVP_MD_CTX context;
    EVP_PKEY_CTX* parameters = nullptr;
    bool ok =
        SSL_get_signature_algorithm_key_type(algorithm) == EVP_PKEY_id(key_.get()) &&
        EVP_DigestSignInit(context.get(), &parameters,
                           SSL_get_signature_algorithm_digest(algorithm), nullptr, key_.get()) == 1;
    if (ok && SSL_is_signature_algorithm_rsa_pss(algorithm) == 1) {
      constexpr int kAsLongAsTheDigest = -1;
      ok = EVP_PKEY_CTX_set_rsa_padding(parameters, RSA_PKCS1_PSS_PADDING) == 1 &&
           EVP_PKEY_CTX_set_rsa_pss_saltlen(parameters, kAsLongAsTheDigest) == 1;
    }
    std::vector<uint8_t> signature(EVP_PKEY_size(key_.get()));
    size_t size = signature.size();
    if (ok && EVP_DigestSign(context.get(), signature.data(), &size, Bytes(message),
                             message.size()) == 1) {
      return std::string(Text(signature.data(), size));
    }
    ERR_clear_error();
    return absl::InvalidArgumentError(
        absl::StrCat("the key cannot sign with scheme 0x", absl::Hex(scheme)));
  }

 private:
  const KeyType type_;
  const bssl::UniquePtr<EVP_PKEY> key_;
  const std::string public_key_;
  const std::string stored_form_;
};

std::shared_ptr<const Signer> FromEcKey(EC_KEY* ec) {
  bssl::UniquePtr<EVP_PKEY> key(EVP_PKEY_new());
  EVP_PKEY_set1_EC_KEY(key.get(), ec);
  return std::make_shared<SoftwareKey>(KeyType::kEcdsa, std::move(key),
                                       EncodePem(kEcLabel, ToDer(i2d_ECPrivateKey, ec)));
}

class RandomKeyGenerator final : public KeyGenerator {
 public:
  absl::StatusOr<std::shared_ptr<const Signer>> Generate() override {
    const bssl::UniquePtr<EC_KEY> key(EC_KEY_new_by_curve_name(NID_X9_62_prime256v1));
    if (!key || EC_KEY_generate_key(key.get()) != 1)
      return absl::InternalError("cannot make a key");
    return FromEcKey(key.get());
  }
};

bssl::UniquePtr<EVP_PKEY> DecodeKey(absl::string_view label, absl::string_view der) {
  if (label != kEcLabel && label != kRsaLabel) return FromDer(d2i_AutoPrivateKey, der);
  const uint8_t* next = Bytes(der);
  return bssl::UniquePtr<EVP_PKEY>(d2i_PrivateKey(label == kEcLabel ? EVP_PKEY_EC : EVP_PKEY_RSA,
                                                  nullptr, &next,
                                                  static_cast<int64_t>(der.size())));
}

absl::StatusOr<std::shared_ptr<const Signer>> FromBlock(const PemBlock& block) {
  if (block.label == kTpmKeyLabel) {
    return absl::InvalidArgumentError(
        "the private key is in a TPM, and lacks the lines that Mooring stores with its own keys");
  }
  if (block.encrypted) {
    return absl::InvalidArgumentError(
        "the private key is encrypted; store it without a passphrase");
  }
  bssl::UniquePtr<EVP_PKEY> key = block.der ? DecodeKey(block.label, *block.der) : nullptr;
  ERR_clear_error();
  if (!block.der || !key)
    return absl::InvalidArgumentError("the private key is damaged or cut short");
  for (const auto& [id, type] :
       {std::pair(EVP_PKEY_EC, KeyType::kEcdsa), std::pair(EVP_PKEY_RSA, KeyType::kRsa),
        std::pair(EVP_PKEY_ED25519, KeyType::kEd25519)}) {
    if (EVP_PKEY_id(key.get()) != id) continue;
    return std::make_shared<const SoftwareKey>(type, std::move(key),
                                               EncodePem(block.label, *block.der));
  }
  return absl::InvalidArgumentError("the private key is not ECDSA, RSA or Ed25519");
}

}  // namespace

std::shared_ptr<KeyGenerator> RandomKeys() { return std::make_shared<RandomKeyGenerator>(); }

absl::StatusOr<std::shared_ptr<const Signer>> LoadKey(absl::string_view pem) {
  if (HasKeyReference(pem)) {
    MOORING_ASSIGN(KeyReference reference, ParseKeyReference(pem));
    return std::make_shared<const ReferencedKey>(std::move(reference));
  }
  for (const PemBlock& block : DecodePem(pem)) {
    if (absl::EndsWith(block.label, "PRIVATE KEY")) return FromBlock(block);
  }
  return absl::InvalidArgumentError("there is no private key in PEM form");
}

std::string DescribeBoringSsl() {
#ifdef MOORING_BORINGSSL
  return MOORING_BORINGSSL;
#else
  return absl::StrCat("the builder's own, with API version ", BORINGSSL_API_VERSION);
#endif
}

std::string Sha256(absl::string_view data) {
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256(Bytes(data), data.size(), digest.data());
  return std::string(Text(digest.data(), digest.size()));
}

}  // namespace mooring::base
