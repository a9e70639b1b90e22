#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/pki/keys.h"

namespace mooring::base {

// The subject and the alternative names of a certificate or a certificate request.
struct Names {
  std::string common_name;
  std::vector<std::string> organizations;
  std::vector<std::string> dns_names;
  std::vector<std::string> ip_addresses;  // In the form of IpAddress::ToString.
  bool operator==(const Names&) const = default;
};

struct Certificate {
  std::string der;
  Names names;
  std::string public_key;  // SubjectPublicKeyInfo, in DER.
  absl::Time not_before;
  absl::Time not_after;
  bool is_ca = false;
  bool self_signed = false;
  std::string issuer_common_name;
  // What its extended key usages allow. Both are true if it lists none.
  bool client_auth = false;
  bool server_auth = false;
};

// Parses every CERTIFICATE block, and skips other text. Fails if there is none, or one is damaged.
absl::StatusOr<std::vector<Certificate>> ParseCertificates(absl::string_view pem);
std::string ToPem(const std::vector<Certificate>& certificates);

// Whether the key of `issuer` made the certificate's signature. Nothing else is checked.
bool IsSignedBy(const Certificate& certificate, const Certificate& issuer);

// A chain, leaf first and never empty, with the leaf's key.
struct KeyPair {
  std::vector<Certificate> chain;
  std::shared_ptr<const Signer> key;

  const Certificate& leaf() const { return chain.front(); }
};

// Whether both are null or have the same chain.
bool SamePair(const KeyPair* a, const KeyPair* b);

// Fails unless the key is the leaf's. The two texts may be the same. Does not look at dates.
absl::StatusOr<std::shared_ptr<const KeyPair>> LoadKeyPair(absl::string_view chain_pem,
                                                           absl::string_view key_pem);

// Returns a PKCS #10 request, in PEM.
absl::StatusOr<std::string> MakeCertificateRequest(const Names& names, const Signer& key);

struct CertificateRequest {
  Names names;
  std::string public_key;
  KeyType key_type = KeyType::kEcdsa;
  int key_bits = 0;
  bool signature_valid = false;
  bool requests_ca = false;
  std::vector<std::string> emails;
  std::vector<std::string> uris;
  bool other_alternative_names = false;  // It has one that is not DNS, IP, email or URI.
  bool other_subject_fields = false;     // Its subject has more than a CN and organisations.
};

absl::StatusOr<CertificateRequest> ParseCertificateRequest(absl::string_view pem);

struct CertificateSpec {
  Names names;
  std::string public_key;
  uint64_t serial = 1;
  absl::Time not_before;
  absl::Time not_after;
  bool is_ca = false;
  bool client_auth = false;
  bool server_auth = false;
};

// Returns the certificate in PEM. Without an `issuer` it is self-signed.
absl::StatusOr<std::string> SignCertificate(const CertificateSpec& spec, const Signer& issuer_key,
                                            const Certificate* issuer);

}  // namespace mooring::base
