#include "base/pki/testing/test_certificates.h"

#include <stdexcept>

#include "base/pki/boringssl.h"
#include "base/pki/pem.h"
#include "openssl/pem.h"
#include "openssl/rand.h"
#include "openssl/x509v3.h"

namespace mooring::sim {
namespace {

void Check(bool ok, const std::string& what) {
  if (!ok) throw std::runtime_error("cannot make the test certificate's " + what);
}

bssl::UniquePtr<EVP_PKEY> PrivateKey(const base::Signer& key) {
  const std::string pem = key.StoredForm();
  const bssl::UniquePtr<BIO> in(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  return bssl::UniquePtr<EVP_PKEY>(PEM_read_bio_PrivateKey(in.get(), nullptr, nullptr, nullptr));
}

void AddField(X509_NAME* subject, int nid, const std::string& value) {
  if (value.empty()) return;
  Check(X509_NAME_add_entry_by_NID(subject, nid, V_ASN1_UTF8STRING, base::Bytes(value),
                                   static_cast<int>(value.size()), -1, 0) == 1,
        "subject");
}

}  // namespace

TestCertificate MakeCertificate(const TestCertificateSpec& spec, const TestCertificate* issuer) {
  const std::shared_ptr<const base::Signer> key =
      spec.key ? spec.key : base::RandomKeys()->Generate().value();
  const bssl::UniquePtr<X509> owner(X509_new());
  X509* x509 = owner.get();
  const bssl::UniquePtr<X509> parent =
      issuer != nullptr ? base::FromDer(d2i_X509, issuer->der) : nullptr;
  X509* signer = parent ? parent.get() : x509;
  uint32_t serial = 0;
  RAND_bytes(reinterpret_cast<uint8_t*>(&serial), sizeof serial);
  const bssl::UniquePtr<ASN1_INTEGER> number(ASN1_INTEGER_new());
  ASN1_INTEGER_set_uint64(number.get(), uint64_t{serial} + 1);
  X509_set_serialNumber(x509, number.get());
  X509_set_version(x509, spec.version_1 ? X509_VERSION_1 : X509_VERSION_3);
  AddField(X509_get_subject_name(x509), NID_organizationName, spec.organization);
  AddField(X509_get_subject_name(x509), NID_commonName, spec.common_name);
  X509_set_issuer_name(x509, X509_get_subject_name(signer));
  ASN1_TIME_set(X509_getm_notBefore(x509), absl::ToTimeT(spec.not_before));
  ASN1_TIME_set(X509_getm_notAfter(x509), absl::ToTimeT(spec.not_after));
  X509_set_pubkey(x509, PrivateKey(*key).get());
  for (const auto& [name, value] : spec.extensions) {
    X509V3_CTX context{};
    X509V3_set_ctx(&context, signer, x509, nullptr, nullptr, 0);
    const bssl::UniquePtr<X509_EXTENSION> extension(
        X509V3_EXT_nconf(nullptr, &context, name.c_str(), value.c_str()));
    Check(extension && X509_add_ext(x509, extension.get(), -1) == 1, name);
  }
  const base::Signer& signing_key = issuer != nullptr ? *issuer->key : *key;
  const EVP_MD* digest = spec.sha1 ? EVP_sha1() : EVP_sha256();
  if (signing_key.type() == base::KeyType::kEd25519) digest = nullptr;
  Check(X509_sign(x509, PrivateKey(signing_key).get(), digest) > 0, "signature");
  const std::string der = base::ToDer(i2d_X509, x509);
  return {.der = der, .pem = base::EncodePem("CERTIFICATE", der), .key = key};
}

TestCertificate MakeCa(TestCertificateSpec spec, const TestCertificate* issuer) {
  spec.extensions.emplace_back("basicConstraints", "critical,CA:TRUE");
  return MakeCertificate(spec, issuer);
}

}  // namespace mooring::sim
