#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/pki/trust_bundle.h"
#include "base/pki/x509.h"
#include "openssl/ssl.h"

namespace mooring::base {

struct TlsClientOptions {
  // The host name or IP address that the server's certificate must be valid for.
  std::string server_name;
  // What the server's chain must lead to. It is required unless `verify` is false.
  std::shared_ptr<const TrustBundle> roots;
  // False accepts any certificate, as insecure-skip-tls-verify does.
  bool verify = true;
  // The application protocols to offer, best first, such as "h2" and "http/1.1".
  std::vector<std::string> alpn;
  // The client certificate to present, or null.
  std::shared_ptr<const KeyPair> pair;
  // The time at which the server's chain must be valid.
  absl::Time now;
  // Makes the handshake pause, with SSL_ERROR_WANT_X509_LOOKUP, when the server asks for a client
  // certificate, until SupplyClientPair.
  bool pair_comes_later = false;
};

// Sets up the client's side of a TLS connection. The caller attaches a BIO and runs the handshake.
// Safe on any thread.
absl::StatusOr<bssl::UniquePtr<SSL>> NewTlsClient(const TlsClientOptions& options);

// Ends the pause that `pair_comes_later` asks for. `pair` may be null.
absl::Status SupplyClientPair(SSL* ssl, std::shared_ptr<const KeyPair> pair);

// After a failed handshake, this says why the server's certificate was refused, with the codes of
// TrustBundle::Verify. It is OK if the handshake failed for another reason.
absl::Status ServerCertificateError(const SSL* ssl);

}  // namespace mooring::base
