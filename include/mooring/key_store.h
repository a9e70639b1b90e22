#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring {

// An ECDSA P-256 private key that signs without giving up its bytes.
class Key {
 public:
  virtual ~Key() = default;

  // Signs a SHA-256 digest, and returns the ECDSA-Sig-Value in DER that TLS and X.509 use. It may
  // block. Errors mean what they do for a KeyStore.
  virtual absl::StatusOr<std::string> Sign(absl::string_view digest) const = 0;
};

// Keeps private keys somewhere other than in Mooring's files, such as in a secure element. Stores
// for a TPM and for a PKCS #11 token are built in; docs/key-stores.md describes them.
//
// An Agent or a CertificateManager makes one call at a time to a store and its keys, on threads
// where a call may block or hang. NotFound means that the store works and the key is gone for good,
// upon which Mooring makes a new one. After any other error it waits, shows the message, and tries
// again, so a message must hold no secret.
class KeyStore {
 public:
  struct NewKey {
    // What Load needs to find the key. It is stored beside the certificate, so it must be useless
    // without the store. It is at most 64 KiB.
    std::string reference;
    std::string public_key;  // A SubjectPublicKeyInfo in DER.
  };

  virtual ~KeyStore() = default;

  // Makes a key. `name` is 32 random hex digits. Mooring records it before the call, so that it can
  // destroy the key even if the process ends before the reference is stored.
  virtual absl::StatusOr<NewKey> Generate(const std::string& name) = 0;
  // Finds a key. Mooring drops the result after any error from it, and loads the key again.
  virtual absl::StatusOr<std::shared_ptr<const Key>> Load(const std::string& reference) = 0;
  // Destroys the key that was made under this name. It succeeds if there is none.
  virtual absl::Status Destroy(const std::string& name) = 0;
};

}  // namespace mooring
