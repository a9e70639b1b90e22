// An embedder's own use of OpenSSL 3, in a program that also has Mooring's BoringSSL. It runs
// before main, and again when the program ends.
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/ssl.h>

#include <cstdio>
#include <cstdlib>

#ifdef OPENSSL_IS_BORINGSSL
#error "Mooring's BoringSSL has taken the place of the embedder's headers"
#endif

namespace {

void UseOpenSsl() {
  EVP_PKEY* key = EVP_EC_gen("P-256");
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  if (key == nullptr || SSL_CTX_use_PrivateKey(context, key) != 1) std::abort();
  SSL_CTX_free(context);
  EVP_PKEY_free(key);
  std::fprintf(stderr, "%s works\n", OpenSSL_version(OPENSSL_VERSION));
}

// OpenSSL registers its own clean-up during the first call, so the second call comes before that.
const int kRegistered = (UseOpenSsl(), std::atexit(UseOpenSsl));

}  // namespace
