#include "e2e/parity/certificates.h"

#include <memory>

#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/pki/keys.h"
#include "base/pki/testing/test_certificates.h"
#include "e2e/harness/harness.h"
#include "openssl/bio.h"
#include "openssl/evp.h"
#include "openssl/nid.h"
#include "openssl/pem.h"

namespace mooring::e2e::parity {
namespace {

std::shared_ptr<const base::Signer> NewKey(KeyKind kind) {
  const std::map<KeyKind, int> curves = {{KeyKind::kP256, NID_X9_62_prime256v1},
                                         {KeyKind::kP384, NID_secp384r1},
                                         {KeyKind::kP521, NID_secp521r1}};
  int type = kind == KeyKind::kRsa ? EVP_PKEY_RSA : EVP_PKEY_ED25519;
  if (curves.contains(kind)) type = EVP_PKEY_EC;
  const bssl::UniquePtr<EVP_PKEY_CTX> context(EVP_PKEY_CTX_new_id(type, nullptr));
  EVP_PKEY_keygen_init(context.get());
  if (type == EVP_PKEY_EC) EVP_PKEY_CTX_set_ec_paramgen_curve_nid(context.get(), curves.at(kind));
  EVP_PKEY* made = nullptr;
  EVP_PKEY_keygen(context.get(), &made);
  const bssl::UniquePtr<EVP_PKEY> key(made);
  const bssl::UniquePtr<BIO> out(BIO_new(BIO_s_mem()));
  if (key) PEM_write_bio_PrivateKey(out.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  char* pem = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(out.get(), &pem));
  return Must(base::LoadKey({pem, size}));
}

std::map<std::string, std::string> ExtensionsOf(const CertificateRecipe& recipe) {
  if (recipe.version_1) return {};
  std::map<std::string, std::string> extensions = recipe.extensions;
  if (recipe.id == "leaf") {
    extensions.insert({{"subjectAltName", "DNS:$HOST,IP:$IP"},
                       {"keyUsage", "critical,digitalSignature"},
                       {"extendedKeyUsage", "serverAuth,clientAuth"}});
  } else {
    extensions.insert(
        {{"basicConstraints", "critical,CA:TRUE"}, {"keyUsage", "critical,keyCertSign"}});
  }
  std::erase_if(extensions, [](const auto& extension) { return extension.second.empty(); });
  return extensions;
}

}  // namespace

std::map<std::string, sim::TestCertificate> MakeCertificates(
    const std::vector<CertificateRecipe>& recipes, const std::string& host, const std::string& ip) {
  std::map<std::string, std::shared_ptr<const base::Signer>> keys;
  std::map<std::string, sim::TestCertificate> made;
  const auto expand = [&](const std::string& text) {
    return absl::StrReplaceAll(text, {{"$HOST", host}, {"$IP", ip}});
  };
  for (const CertificateRecipe& recipe : recipes) {
    std::shared_ptr<const base::Signer>& key = keys[recipe.key.empty() ? recipe.id : recipe.key];
    if (!key) key = NewKey(recipe.key_kind);
    sim::TestCertificateSpec spec{
        .common_name = expand(recipe.subject.empty() ? recipe.id : recipe.subject),
        .not_before = absl::Now() + recipe.from,
        .not_after = absl::Now() + recipe.until,
        .key = key,
        .organization = host,
        .sha1 = recipe.signed_with_sha1,
        .version_1 = recipe.version_1};
    for (const auto& [name, value] : ExtensionsOf(recipe)) {
      spec.extensions.emplace_back(name, expand(value));
    }
    made[recipe.id] =
        sim::MakeCertificate(spec, recipe.issuer.empty() ? nullptr : &made.at(recipe.issuer));
  }
  return made;
}

}  // namespace mooring::e2e::parity
