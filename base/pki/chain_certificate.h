#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/pki/boringssl.h"
#include "base/pki/name_rules.h"
#include "openssl/evp.h"
#include "openssl/x509.h"

namespace mooring::base {

// What TrustBundle needs to know of a certificate to build a path through it.
struct ChainCertificate {
  // Fails if the certificate or an extension that affects trust is malformed.
  static absl::StatusOr<std::shared_ptr<const ChainCertificate>> Parse(absl::string_view der);

  std::string der;
  bssl::UniquePtr<X509> x509;
  bssl::UniquePtr<EVP_PKEY> key;  // Null if its algorithm is not supported.
  std::string public_key;         // The same key in DER.

  // Distinguished names in DER, which are compared byte for byte, and in a form for messages.
  std::string subject;
  std::string issuer;
  std::string subject_text;
  std::string issuer_text;
  // Key identifiers only decide which issuer is tried first. They may be empty.
  std::string key_id;
  std::string issuer_key_id;

  absl::Time not_before;
  absl::Time not_after;
  std::vector<GeneralName> alternative_names;
  NameConstraints constraints;

  bool is_ca = false;
  // Versions 1 and 2 have no extensions, so such a certificate can be an issuer only as an anchor.
  bool predates_extensions = false;
  std::optional<int64_t> max_intermediates;
  // What its key usages allow. A certificate that lists none allows everything.
  bool may_sign_certificates = true;
  bool allows_server_auth = true;
  bool allows_client_auth = true;
  // The name of a critical extension that cannot be fully enforced, or "".
  std::string unhandled_critical_extension;
};

}  // namespace mooring::base
