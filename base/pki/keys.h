#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::base {

enum class KeyType { kEcdsa, kRsa, kEd25519 };

// A private key that signs. Immutable, and safe on any thread.
class Signer {
 public:
  virtual ~Signer() = default;

  virtual KeyType type() const = 0;
  // SubjectPublicKeyInfo, in DER.
  virtual const std::string& public_key() const = 0;
  // `scheme` is a TLS SignatureScheme, such as 0x0403 for ECDSA P-256 with SHA-256.
  virtual absl::StatusOr<std::string> Sign(int scheme, absl::string_view message) const = 0;
  // Returns the PEM block from which LoadKey makes this signer again. It is only for storing.
  virtual std::string StoredForm() const = 0;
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
absl::StatusOr<std::shared_ptr<const Signer>> LoadKey(absl::string_view pem);

std::string Sha256(absl::string_view data);

}  // namespace mooring::base
