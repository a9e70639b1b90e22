#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::base {

enum class KeyType { kEcdsa, kRsa, kEd25519 };

// The TLS SignatureScheme for ECDSA P-256 with SHA-256, the only one that a key store offers.
inline constexpr int kEcdsaP256Sha256 = 0x0403;

// What is stored in the place of a private key that is in a key store.
struct KeyReference {
  std::string store;       // The value of --key-store under which the key was made.
  std::string name;        // The name that KeyStore::Generate was given.
  std::string reference;   // What KeyStore::Load needs.
  std::string public_key;  // SubjectPublicKeyInfo, in DER.
};

// A private key that signs. Immutable, and safe on any thread.
class Signer {
 public:
  virtual ~Signer() = default;

  virtual KeyType type() const = 0;
  // SubjectPublicKeyInfo, in DER.
  virtual const std::string& public_key() const = 0;
  // `scheme` is a TLS SignatureScheme, such as 0x0403 for ECDSA P-256 with SHA-256.
  virtual absl::StatusOr<std::string> Sign(int scheme, absl::string_view message) const = 0;
  // Returns the text from which LoadKey makes this signer again. It is only for storing.
  virtual std::string StoredForm() const = 0;
  // Null unless the key is in a key store. Then Sign may block, and must not be called on a loop.
  virtual const KeyReference* reference() const { return nullptr; }
};

// Safe on any thread.
class KeyGenerator {
 public:
  virtual ~KeyGenerator() = default;
  virtual absl::StatusOr<std::shared_ptr<const Signer>> Generate() = 0;
};

// Makes P-256 keys from the system's randomness.
std::shared_ptr<KeyGenerator> RandomKeys();

// Loads the first private key in `pem`: SEC 1, PKCS #1 or PKCS #8. Errors never quote the input.
// For a reference to a key in a key store, it returns a ReferencedKey and does not ask the store.
absl::StatusOr<std::shared_ptr<const Signer>> LoadKey(absl::string_view pem);

std::string Sha256(absl::string_view data);

// Says which BoringSSL is inside the program.
std::string DescribeBoringSsl();

}  // namespace mooring::base
