#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/pki/boringssl.h"
#include "base/pki/x509.h"
#include "openssl/ssl.h"

// What TLS clients and servers share.
namespace mooring::base {

// Makes the connection present this chain and sign with its key. The connection keeps the pair.
absl::Status UseKeyPair(SSL* ssl, std::shared_ptr<const KeyPair> pair);

// A key in a key store signs too slowly for the thread that drives a handshake. The handshake stops
// with SSL_ERROR_WANT_PRIVATE_KEY_OPERATION instead. The caller then takes the work, runs it where
// it may block, supplies its result, or "" if it failed, and goes on with the handshake.
using SignatureWork = std::function<absl::StatusOr<std::string>()>;
SignatureWork TakeSignatureWork(SSL* ssl);  // Null if there is none.
void SupplySignature(SSL* ssl, std::string signature);

// Adds Ed25519 and P-521 to what the peer may sign with.
void AcceptSignaturesAsGoDoes(SSL_CTX* context);

// Returns the certificates that the peer sent, in DER with the leaf first.
std::vector<std::string> PeerChain(const SSL* ssl);

// Says why the last BoringSSL call on this thread failed, and clears the thread's errors.
std::string TlsError();

}  // namespace mooring::base
