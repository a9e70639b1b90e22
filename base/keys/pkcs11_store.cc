#include "base/keys/pkcs11_store.h"

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/keys/pkcs11_session.h"
#include "base/pki/boringssl.h"
#include "base/pki/p256.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

using Api = CK_FUNCTION_LIST;

constexpr size_t kNumberSize = 32;
constexpr CK_BBOOL kYes = CK_TRUE;
constexpr CK_BBOOL kNo = CK_FALSE;
constexpr CK_OBJECT_CLASS kPrivateKey = CKO_PRIVATE_KEY;
// The object identifier of P-256, in DER.
constexpr absl::string_view kCurve = "\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";

// The value must outlive the attribute. PKCS #11 does not write to a template.
template <typename T>
CK_ATTRIBUTE Attribute(CK_ATTRIBUTE_TYPE type, const T& value) {
  return {type, const_cast<T*>(&value), sizeof(value)};
}
CK_ATTRIBUTE TextAttribute(CK_ATTRIBUTE_TYPE type, absl::string_view text) {
  return {type, const_cast<char*>(text.data()), text.size()};
}

absl::StatusOr<CK_OBJECT_HANDLE> FindKey(const Api& api, CK_SESSION_HANDLE session,
                                         const std::string& name) {
  std::array wanted = {Attribute(CKA_CLASS, kPrivateKey), TextAttribute(CKA_ID, name)};
  MOORING_TRY(CheckPkcs11(api.C_FindObjectsInit(session, wanted.data(), wanted.size()),
                          "C_FindObjectsInit"));
  const absl::Cleanup finish = [&] { api.C_FindObjectsFinal(session); };
  CK_OBJECT_HANDLE key = CK_INVALID_HANDLE;
  CK_ULONG count = 0;
  MOORING_TRY(CheckPkcs11(api.C_FindObjects(session, &key, 1, &count), "C_FindObjects"));
  if (count == 0) return absl::NotFoundError("the token does not have the key");
  return key;
}

absl::Status DestroyKey(const Api& api, CK_SESSION_HANDLE session, const std::string& name) {
  MOORING_ASSIGN(const CK_OBJECT_HANDLE key, FindKey(api, session, name));
  return CheckPkcs11(api.C_DestroyObject(session, key), "C_DestroyObject");
}

// Returns the public key, which is not kept in the token.
absl::StatusOr<std::string> GenerateKey(const Api& api, CK_SESSION_HANDLE session,
                                        const std::string& name) {
  // A first attempt may have made the key and then failed.
  if (const absl::Status old = DestroyKey(api, session, name); !absl::IsNotFound(old))
    MOORING_TRY(old);
  const std::string label = "mooring-" + name;
  std::array public_template = {Attribute(CKA_TOKEN, kNo), Attribute(CKA_VERIFY, kYes),
                                TextAttribute(CKA_EC_PARAMS, kCurve)};
  std::array private_template = {Attribute(CKA_TOKEN, kYes),     Attribute(CKA_PRIVATE, kYes),
                                 Attribute(CKA_SENSITIVE, kYes), Attribute(CKA_EXTRACTABLE, kNo),
                                 Attribute(CKA_SIGN, kYes),      TextAttribute(CKA_ID, name),
                                 TextAttribute(CKA_LABEL, label)};
  CK_MECHANISM mechanism{.mechanism = CKM_EC_KEY_PAIR_GEN};
  CK_OBJECT_HANDLE public_key = CK_INVALID_HANDLE;
  CK_OBJECT_HANDLE private_key = CK_INVALID_HANDLE;
  MOORING_TRY(CheckPkcs11(api.C_GenerateKeyPair(session, &mechanism, public_template.data(),
                                                public_template.size(), private_template.data(),
                                                private_template.size(), &public_key, &private_key),
                          "C_GenerateKeyPair"));
  const absl::Cleanup drop_public = [&] { api.C_DestroyObject(session, public_key); };

  std::array<uint8_t, 4 * kNumberSize> point{};
  CK_ATTRIBUTE read{CKA_EC_POINT, point.data(), point.size()};
  MOORING_TRY(
      CheckPkcs11(api.C_GetAttributeValue(session, public_key, &read, 1), "C_GetAttributeValue"));
  if (read.ulValueLen < 2 * kNumberSize || read.ulValueLen > point.size())
    return absl::UnavailableError("the token's public key is not on P-256");
  // The coordinates come last, whether or not the token wraps the point in DER.
  const absl::string_view xy = Text(&point.at(read.ulValueLen - 2 * kNumberSize), 2 * kNumberSize);
  return P256KeyFromPoint(xy.substr(0, kNumberSize), xy.substr(kNumberSize));
}

class Pkcs11Key final : public Key {
 public:
  Pkcs11Key(std::shared_ptr<Pkcs11Session> token, std::string name)
      : token_(std::move(token)), name_(std::move(name)) {}

  absl::StatusOr<std::string> Sign(absl::string_view digest) const override {
    std::vector<uint8_t> input(digest.begin(), digest.end());
    std::array<uint8_t, 2 * kNumberSize> numbers{};
    MOORING_TRY(token_->Run([&](const Api& api, CK_SESSION_HANDLE session) -> absl::Status {
      MOORING_ASSIGN(const CK_OBJECT_HANDLE key, FindKey(api, session, name_));
      CK_MECHANISM mechanism{.mechanism = CKM_ECDSA};
      MOORING_TRY(CheckPkcs11(api.C_SignInit(session, &mechanism, key), "C_SignInit"));
      CK_ULONG size = numbers.size();
      return CheckPkcs11(api.C_Sign(session, input.data(), input.size(), numbers.data(), &size),
                         "C_Sign");
    }));
    return EncodeEcdsaSignature(Text(numbers.data(), kNumberSize),
                                Text(&numbers.at(kNumberSize), kNumberSize));
  }

 private:
  const std::shared_ptr<Pkcs11Session> token_;
  const std::string name_;
};

class Pkcs11Store final : public KeyStore {
 public:
  explicit Pkcs11Store(std::shared_ptr<Pkcs11Session> token) : token_(std::move(token)) {}

  absl::StatusOr<NewKey> Generate(const std::string& name) override {
    NewKey key{.reference = name};
    MOORING_TRY(token_->Run([&](const Api& api, CK_SESSION_HANDLE session) -> absl::Status {
      MOORING_ASSIGN(key.public_key, GenerateKey(api, session, name));
      return absl::OkStatus();
    }));
    return key;
  }

  absl::StatusOr<std::shared_ptr<const Key>> Load(const std::string& reference) override {
    MOORING_TRY(token_->Run([&](const Api& api, CK_SESSION_HANDLE session) {
      return FindKey(api, session, reference).status();
    }));
    return std::make_shared<Pkcs11Key>(token_, reference);
  }

  absl::Status Destroy(const std::string& name) override {
    const absl::Status status = token_->Run(
        [&](const Api& api, CK_SESSION_HANDLE session) { return DestroyKey(api, session, name); });
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  }

 private:
  const std::shared_ptr<Pkcs11Session> token_;
};

}  // namespace

std::shared_ptr<KeyStore> NewPkcs11Store(Pkcs11Uri uri, PinFile pin) {
  return std::make_shared<Pkcs11Store>(
      std::make_shared<Pkcs11Session>(std::move(uri), std::move(pin)));
}

}  // namespace mooring::base
