#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/pki/boringssl.h"
#include "base/pki/x509.h"
#include "openssl/ssl.h"

// What TLS clients and servers share.
namespace mooring::base {

// Makes the connection present this chain and sign with its key. The connection keeps the pair.
absl::Status UseKeyPair(SSL* ssl, std::shared_ptr<const KeyPair> pair);

// Adds Ed25519 and P-521 to what the peer may sign with.
void AcceptSignaturesAsGoDoes(SSL_CTX* context);

// Returns the certificates that the peer sent, in DER with the leaf first.
std::vector<std::string> PeerChain(const SSL* ssl);

// Says why the last BoringSSL call on this thread failed, and clears the thread's errors.
std::string TlsError();

}  // namespace mooring::base
