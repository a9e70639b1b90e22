#include "base/tls/tls.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "openssl/err.h"
#include "openssl/pool.h"

namespace mooring::base {
namespace {

using SharedPair = std::shared_ptr<const KeyPair>;

constexpr auto kSignatures = std::to_array<uint16_t>(
    {SSL_SIGN_ECDSA_SECP256R1_SHA256, SSL_SIGN_ECDSA_SECP384R1_SHA384,
     SSL_SIGN_ECDSA_SECP521R1_SHA512, SSL_SIGN_ED25519, SSL_SIGN_RSA_PSS_RSAE_SHA256,
     SSL_SIGN_RSA_PSS_RSAE_SHA384, SSL_SIGN_RSA_PSS_RSAE_SHA512, SSL_SIGN_RSA_PKCS1_SHA256,
     SSL_SIGN_RSA_PKCS1_SHA384, SSL_SIGN_RSA_PKCS1_SHA512});

// What a connection keeps in order to sign its handshake.
struct Signing {
  SharedPair pair;
  SignatureWork work;                    // Set from when a key store is needed until it is taken.
  std::optional<std::string> signature;  // Set once it has been supplied.
};

int SigningIndex() {
  static const int kIndex = SSL_get_ex_new_index(
      0, nullptr, nullptr, nullptr, [](void*, void* signing, CRYPTO_EX_DATA*, int, auto, void*) {
        delete static_cast<Signing*>(signing);
      });
  return kIndex;
}

Signing* SigningOf(const SSL* ssl) {
  return static_cast<Signing*>(SSL_get_ex_data(ssl, SigningIndex()));
}

ssl_private_key_result_t Complete(SSL* ssl, uint8_t* out, size_t* out_size, size_t capacity) {
  const std::optional<std::string>& signature = SigningOf(ssl)->signature;
  if (!signature) return ssl_private_key_retry;
  if (signature->empty() || signature->size() > capacity) return ssl_private_key_failure;
  std::ranges::copy(*signature, out);
  *out_size = signature->size();
  return ssl_private_key_success;
}

ssl_private_key_result_t Sign(SSL* ssl, uint8_t* out, size_t* out_size, size_t capacity,
                              uint16_t scheme, const uint8_t* in, size_t in_size) {
  Signing& signing = *SigningOf(ssl);
  const std::shared_ptr<const Signer>& key = signing.pair->key;
  if (key->reference() == nullptr) {
    signing.signature = key->Sign(scheme, Text(in, in_size)).value_or("");
  } else {
    signing.work = [key, scheme, message = std::string(Text(in, in_size))] {
      return key->Sign(scheme, message);
    };
  }
  return Complete(ssl, out, out_size, capacity);
}

// A signer cannot decrypt, which only the RSA key exchange asks for.
constexpr SSL_PRIVATE_KEY_METHOD kSignerMethod = {
    .sign = Sign,
    .decrypt = [](SSL*, uint8_t*, size_t*, size_t, const uint8_t*,
                  size_t) { return ssl_private_key_failure; },
    .complete = Complete};

}  // namespace

absl::Status UseKeyPair(SSL* ssl, SharedPair pair) {
  std::vector<bssl::UniquePtr<CRYPTO_BUFFER>> owners;
  std::vector<CRYPTO_BUFFER*> chain;
  for (const Certificate& certificate : pair->chain) {
    owners.emplace_back(CRYPTO_BUFFER_new(Bytes(certificate.der), certificate.der.size(), nullptr));
    chain.push_back(owners.back().get());
  }
  if (SSL_set_chain_and_key(ssl, chain.data(), chain.size(), nullptr, &kSignerMethod) != 1) {
    return absl::InvalidArgumentError(absl::StrCat("TLS cannot use the certificate: ", TlsError()));
  }
  if (pair->key->reference() != nullptr) {
    constexpr uint16_t kOnlyScheme = kEcdsaP256Sha256;
    SSL_set_signing_algorithm_prefs(ssl, &kOnlyScheme, 1);
  }
  const std::unique_ptr<Signing> old(SigningOf(ssl));
  SSL_set_ex_data(ssl, SigningIndex(), new Signing{.pair = std::move(pair)});
  return absl::OkStatus();
}

SignatureWork TakeSignatureWork(SSL* ssl) {
  Signing* signing = SigningOf(ssl);
  return signing != nullptr ? std::exchange(signing->work, nullptr) : nullptr;
}

void SupplySignature(SSL* ssl, std::string signature) {
  Signing& signing = *SigningOf(ssl);
  signing.signature = std::move(signature);
  signing.pair.reset();  // An open connection must not keep a retired key from being destroyed.
}

void AcceptSignaturesAsGoDoes(SSL_CTX* context) {
  SSL_CTX_set_verify_algorithm_prefs(context, kSignatures.data(), kSignatures.size());
}

std::vector<std::string> PeerChain(const SSL* ssl) {
  std::vector<std::string> chain;
  for (const CRYPTO_BUFFER* der : SSL_get0_peer_certificates(ssl))
    chain.emplace_back(Text(CRYPTO_BUFFER_data(der), CRYPTO_BUFFER_len(der)));
  return chain;
}

std::string TlsError() {
  const uint32_t error = ERR_get_error();
  ERR_clear_error();
  const char* reason = error == 0 ? nullptr : ERR_reason_error_string(error);
  return reason != nullptr ? reason : "unknown TLS error";
}

}  // namespace mooring::base
