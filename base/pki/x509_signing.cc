// The functions of base/pki/x509.h that make certificates and certificate requests.

#include "absl/cleanup/cleanup.h"
#include "base/net/ip.h"
#include "base/pki/boringssl.h"
#include "base/pki/pem.h"
#include "base/pki/x509.h"
#include "base/util/try.h"
#include "openssl/bytestring.h"
#include "openssl/err.h"
#include "openssl/ssl.h"
#include "openssl/x509.h"
#include "openssl/x509v3.h"

namespace mooring::base {
namespace {

using Extensions = bssl::UniquePtr<STACK_OF(X509_EXTENSION)>;

struct Algorithm {
  int scheme = 0;
  bssl::UniquePtr<X509_ALGOR> identifier;
};

Algorithm AlgorithmFor(const Signer& key) {
  const auto make = [](int scheme, int nid, int parameter) {
    Algorithm algorithm{scheme, bssl::UniquePtr<X509_ALGOR>(X509_ALGOR_new())};
    X509_ALGOR_set0(algorithm.identifier.get(), OBJ_nid2obj(nid), parameter, nullptr);
    return algorithm;
  };
  if (key.type() == KeyType::kRsa)
    return make(SSL_SIGN_RSA_PKCS1_SHA256, NID_sha256WithRSAEncryption, V_ASN1_NULL);
  if (key.type() == KeyType::kEd25519) return make(SSL_SIGN_ED25519, NID_ED25519, V_ASN1_UNDEF);
  return make(SSL_SIGN_ECDSA_SECP256R1_SHA256, NID_ecdsa_with_SHA256, V_ASN1_UNDEF);
}

absl::Status Encoded(bool ok, absl::string_view what) {
  return ok ? absl::OkStatus() : absl::InvalidArgumentError(absl::StrCat("cannot encode ", what));
}

absl::StatusOr<bssl::UniquePtr<X509_NAME>> MakeSubject(const Names& names) {
  bssl::UniquePtr<X509_NAME> subject(X509_NAME_new());
  // Naming the string type lifts the limit of 64 characters, which a node's name may exceed.
  const auto add = [&](int nid, const std::string& value) {
    return Encoded(X509_NAME_add_entry_by_NID(subject.get(), nid, V_ASN1_UTF8STRING, Bytes(value),
                                              static_cast<int>(value.size()), -1, 0) == 1,
                   "the subject");
  };
  for (const std::string& organization : names.organizations)
    MOORING_TRY(add(NID_organizationName, organization));
  if (!names.common_name.empty()) MOORING_TRY(add(NID_commonName, names.common_name));
  return subject;
}

void AddName(GENERAL_NAMES* names, int type, int string_type, const std::string& value) {
  bssl::UniquePtr<GENERAL_NAME> name(GENERAL_NAME_new());
  ASN1_STRING* text = ASN1_STRING_type_new(string_type);
  ASN1_STRING_set(text, value.data(), static_cast<int>(value.size()));
  GENERAL_NAME_set0_value(name.get(), type, text);
  bssl::PushToStack(names, std::move(name));
}

absl::Status AddExtension(const Extensions& extensions, X509_EXTENSION* made) {
  return Encoded(
      made != nullptr && bssl::PushToStack(extensions.get(), bssl::UniquePtr<X509_EXTENSION>(made)),
      "an extension");
}

absl::StatusOr<Extensions> AlternativeNames(const Names& names) {
  const bssl::UniquePtr<GENERAL_NAMES> list(GENERAL_NAMES_new());
  for (const std::string& name : names.dns_names)
    AddName(list.get(), GEN_DNS, V_ASN1_IA5STRING, name);
  for (const std::string& text : names.ip_addresses) {
    const std::optional<IpAddress> address = IpAddress::Parse(text);
    if (!address)
      return absl::InvalidArgumentError(absl::StrCat("\"", text, "\" is not an IP address"));
    AddName(list.get(), GEN_IPADD, V_ASN1_OCTET_STRING, address->bytes());
  }
  Extensions extensions(sk_X509_EXTENSION_new_null());
  if (sk_GENERAL_NAME_num(list.get()) > 0) {
    MOORING_TRY(AddExtension(extensions, X509V3_EXT_i2d(NID_subject_alt_name, 0, list.get())));
  }
  return extensions;
}

absl::StatusOr<Extensions> ExtensionsFor(const CertificateSpec& spec, const EVP_PKEY* key) {
  MOORING_ASSIGN(Extensions extensions, AlternativeNames(spec.names));
  const auto add = [&](int nid, const std::string& value) {
    return AddExtension(extensions, X509V3_EXT_nconf_nid(nullptr, nullptr, nid, value.c_str()));
  };
  MOORING_TRY(add(NID_basic_constraints, spec.is_ca ? "critical,CA:TRUE" : "critical,CA:FALSE"));
  MOORING_TRY(
      add(NID_key_usage, absl::StrCat("critical,digitalSignature", spec.is_ca ? ",keyCertSign" : "",
                                      EVP_PKEY_id(key) == EVP_PKEY_RSA ? ",keyEncipherment" : "")));
  if (spec.client_auth && spec.server_auth) {
    MOORING_TRY(add(NID_ext_key_usage, "serverAuth,clientAuth"));
  } else if (spec.client_auth || spec.server_auth) {
    MOORING_TRY(add(NID_ext_key_usage, spec.client_auth ? "clientAuth" : "serverAuth"));
  }
  return extensions;
}

// Older BoringSSL cannot put a signature that it did not make into a request.
absl::StatusOr<std::string> SignRequest(const std::string& content, const Signer& key) {
  const Algorithm algorithm = AlgorithmFor(key);
  MOORING_ASSIGN(const std::string signature, key.Sign(algorithm.scheme, content));
  const std::string head = content + ToDer(i2d_X509_ALGOR, algorithm.identifier.get());
  constexpr uint8_t kUnusedBits = 0;
  bssl::ScopedCBB der;
  CBB request;
  CBB bits;
  MOORING_TRY(Encoded(CBB_init(der.get(), 0) == 1 &&
                          CBB_add_asn1(der.get(), &request, CBS_ASN1_SEQUENCE) == 1 &&
                          CBB_add_bytes(&request, Bytes(head), head.size()) == 1 &&
                          CBB_add_asn1(&request, &bits, CBS_ASN1_BITSTRING) == 1 &&
                          CBB_add_u8(&bits, kUnusedBits) == 1 &&
                          CBB_add_bytes(&bits, Bytes(signature), signature.size()) == 1 &&
                          CBB_flush(der.get()) == 1,
                      "the signature"));
  return EncodePem("CERTIFICATE REQUEST", Text(CBB_data(der.get()), CBB_len(der.get())));
}

}  // namespace

absl::StatusOr<std::string> MakeCertificateRequest(const Names& names, const Signer& key) {
  const absl::Cleanup clear_errors = ERR_clear_error;
  MOORING_ASSIGN(const auto subject, MakeSubject(names));
  MOORING_ASSIGN(const Extensions extensions, AlternativeNames(names));
  const bssl::UniquePtr<EVP_PKEY> public_key = FromDer(d2i_PUBKEY, key.public_key());
  const bssl::UniquePtr<X509_REQ> owner(X509_REQ_new());
  X509_REQ* request = owner.get();
  MOORING_TRY(Encoded(public_key && X509_REQ_set_pubkey(request, public_key.get()) == 1 &&
                          X509_REQ_set_subject_name(request, subject.get()) == 1 &&
                          (sk_X509_EXTENSION_num(extensions.get()) == 0 ||
                           X509_REQ_add_extensions(request, extensions.get()) == 1),
                      "the request"));
  return SignRequest(ToDer(i2d_re_X509_REQ_tbs, request), key);
}

absl::StatusOr<std::string> SignCertificate(const CertificateSpec& spec, const Signer& issuer_key,
                                            const Certificate* issuer) {
  const absl::Cleanup clear_errors = ERR_clear_error;
  const bssl::UniquePtr<EVP_PKEY> public_key = FromDer(d2i_PUBKEY, spec.public_key);
  MOORING_TRY(Encoded(public_key != nullptr, "the public key"));
  const bssl::UniquePtr<X509> parent = issuer != nullptr ? FromDer(d2i_X509, issuer->der) : nullptr;
  MOORING_TRY(Encoded(issuer == nullptr || parent, "the issuer"));
  MOORING_ASSIGN(const auto subject, MakeSubject(spec.names));
  MOORING_ASSIGN(const Extensions extensions, ExtensionsFor(spec, public_key.get()));
  const Algorithm algorithm = AlgorithmFor(issuer_key);
  const bssl::UniquePtr<ASN1_INTEGER> serial(ASN1_INTEGER_new());
  const bssl::UniquePtr<X509> owner(X509_new());
  X509* x509 = owner.get();
  MOORING_TRY(
      Encoded(ASN1_TIME_set(X509_getm_notBefore(x509), absl::ToTimeT(spec.not_before)) != nullptr &&
                  ASN1_TIME_set(X509_getm_notAfter(x509), absl::ToTimeT(spec.not_after)) != nullptr,
              "the dates"));
  MOORING_TRY(Encoded(X509_set_version(x509, X509_VERSION_3) == 1 &&
                          ASN1_INTEGER_set_uint64(serial.get(), spec.serial) == 1 &&
                          X509_set_serialNumber(x509, serial.get()) == 1 &&
                          X509_set_subject_name(x509, subject.get()) == 1 &&
                          X509_set_issuer_name(x509, parent ? X509_get_subject_name(parent.get())
                                                            : subject.get()) == 1 &&
                          X509_set_pubkey(x509, public_key.get()) == 1 &&
                          X509_set1_signature_algo(x509, algorithm.identifier.get()) == 1,
                      "the certificate"));
  for (X509_EXTENSION* extension : extensions.get()) {
    MOORING_TRY(Encoded(X509_add_ext(x509, extension, -1) == 1, "an extension"));
  }
  MOORING_ASSIGN(const std::string signature,
                 issuer_key.Sign(algorithm.scheme, ToDer(i2d_re_X509_tbs, x509)));
  MOORING_TRY(Encoded(X509_set1_signature_value(x509, Bytes(signature), signature.size()) == 1,
                      "the signature"));
  return EncodePem("CERTIFICATE", ToDer(i2d_X509, x509));
}

}  // namespace mooring::base
