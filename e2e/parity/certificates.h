#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/pki/testing/test_certificates.h"

// Lets a table describe a set of related certificates in a few words.
namespace mooring::e2e::parity {

enum class KeyKind { kP256, kP384, kP521, kRsa, kEd25519 };

struct CertificateRecipe {
  // The name by which other recipes refer to this one. "leaf" is an end entity, and any other is a
  // CA.
  std::string id;
  // The `id` of an earlier recipe. If it is empty, the certificate is self-signed.
  std::string issuer;
  // The subject's common name. The default is the `id`.
  std::string subject;
  // Recipes with the same value share a key. The default is the `id`.
  std::string key;
  // Extensions in OpenSSL's configuration syntax. They replace the defaults, and an empty value
  // removes one. $HOST and $IP stand for the server's name and address.
  std::map<std::string, std::string> extensions;
  // The validity period, counted from now.
  absl::Duration from = absl::Hours(-48);
  absl::Duration until = absl::Hours(48);
  KeyKind key_kind = KeyKind::kP256;
  bool signed_with_sha1 = false;
  bool version_1 = false;
};

// Returns each certificate by its `id`. Every subject has the
// organization `host`, so certificates that are made for different hosts are unrelated.
std::map<std::string, sim::TestCertificate> MakeCertificates(
    const std::vector<CertificateRecipe>& recipes, const std::string& host, const std::string& ip);

}  // namespace mooring::e2e::parity
