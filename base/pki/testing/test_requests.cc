#include "base/pki/testing/test_requests.h"

#include "openssl/ec_key.h"
#include "openssl/evp.h"
#include "openssl/pem.h"
#include "openssl/rsa.h"
#include "openssl/x509v3.h"

#include <stdexcept>

#include "absl/strings/strip.h"
#include "base/net/ip.h"

namespace mooring::sim {
namespace {

void Check(bool ok) {
  if (!ok) throw std::runtime_error("cannot make the certificate request");
}

bssl::UniquePtr<EVP_PKEY> NewKey(TestKey kind) {
  const bool rsa = kind == TestKey::kRsa2048 || kind == TestKey::kRsa1024;
  const int type = rsa ? EVP_PKEY_RSA : kind == TestKey::kEd25519 ? EVP_PKEY_ED25519 : EVP_PKEY_EC;
  const bssl::UniquePtr<EVP_PKEY_CTX> context(EVP_PKEY_CTX_new_id(type, nullptr));
  Check(EVP_PKEY_keygen_init(context.get()));
  if (rsa) {
    Check(EVP_PKEY_CTX_set_rsa_keygen_bits(context.get(), kind == TestKey::kRsa2048 ? 2048 : 1024));
  } else if (type == EVP_PKEY_EC) {
    Check(EVP_PKEY_CTX_set_ec_paramgen_curve_nid(
        context.get(), kind == TestKey::kP256 ? NID_X9_62_prime256v1 : NID_secp224r1));
  }
  EVP_PKEY* key = nullptr;
  Check(EVP_PKEY_keygen(context.get(), &key));
  return bssl::UniquePtr<EVP_PKEY>(key);
}

void AddField(X509_NAME* subject, const char* field, const std::string& value) {
  Check(X509_NAME_add_entry_by_txt(subject, field, MBSTRING_UTF8,
                                   reinterpret_cast<const uint8_t*>(value.c_str()), -1, -1, 0));
}

bssl::UniquePtr<GENERAL_NAME> NewSan(absl::string_view text) {
  const std::optional<base::IpAddress> ip = base::IpAddress::Parse(text);
  int type = ip ? GEN_IPADD : GEN_DNS;
  if (absl::ConsumePrefix(&text, "email:")) type = GEN_EMAIL;
  if (absl::ConsumePrefix(&text, "uri:")) type = GEN_URI;
  absl::ConsumePrefix(&text, "dns:");
  if (ip) text = ip->bytes();
  ASN1_STRING* value = ip ? ASN1_OCTET_STRING_new() : ASN1_IA5STRING_new();
  Check(ASN1_STRING_set(value, text.data(), static_cast<int>(text.size())));
  bssl::UniquePtr<GENERAL_NAME> san(GENERAL_NAME_new());
  GENERAL_NAME_set0_value(san.get(), type, value);
  return san;
}

void AddExtensions(const TestRequest& spec, X509_REQ* request) {
  const bssl::UniquePtr<STACK_OF(X509_EXTENSION)> extensions(sk_X509_EXTENSION_new_null());
  const auto add = [&](int nid, void* value) {
    Check(sk_X509_EXTENSION_push(extensions.get(), X509V3_EXT_i2d(nid, 0, value)) > 0);
  };
  const bssl::UniquePtr<GENERAL_NAMES> sans(GENERAL_NAMES_new());
  for (const std::string& san : spec.sans) Check(bssl::PushToStack(sans.get(), NewSan(san)));
  if (!spec.sans.empty()) add(NID_subject_alt_name, sans.get());
  BASIC_CONSTRAINTS constraints{.ca = 0xff};
  if (spec.ca) add(NID_basic_constraints, &constraints);
  if (spec.ca || !spec.sans.empty()) Check(X509_REQ_add_extensions(request, extensions.get()));
}

}  // namespace

std::string NewKeyPem(TestKey kind) {
  const bssl::UniquePtr<BIO> pem(BIO_new(BIO_s_mem()));
  Check(PEM_write_bio_PrivateKey(pem.get(), NewKey(kind).get(), nullptr, nullptr, 0, nullptr,
                                 nullptr));
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(pem.get(), &text);
  return {text, size};
}

std::string TestRequest::Pem() const {
  const bssl::UniquePtr<X509_REQ> request(X509_REQ_new());
  X509_NAME* subject = X509_REQ_get_subject_name(request.get());
  for (const std::string& organization : organizations) AddField(subject, "O", organization);
  if (!organizational_unit.empty()) AddField(subject, "OU", organizational_unit);
  AddField(subject, "CN", common_name);
  AddExtensions(*this, request.get());

  bssl::UniquePtr<EVP_PKEY> signer = NewKey(key);
  Check(X509_REQ_set_pubkey(request.get(), signer.get()));
  if (forged) signer = NewKey(key);
  Check(X509_REQ_sign(request.get(), signer.get(),
                      key == TestKey::kEd25519 ? nullptr : EVP_sha256()) > 0);

  const bssl::UniquePtr<BIO> out(BIO_new(BIO_s_mem()));
  const uint8_t* text = nullptr;
  size_t size = 0;
  Check(PEM_write_bio_X509_REQ(out.get(), request.get()));
  Check(BIO_mem_contents(out.get(), &text, &size));
  return {text, text + size};
}

}  // namespace mooring::sim
