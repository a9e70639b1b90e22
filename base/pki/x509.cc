#include "base/pki/x509.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/net/ip.h"
#include "base/pki/boringssl.h"
#include "base/pki/pem.h"
#include "base/util/try.h"
#include "openssl/err.h"
#include "openssl/evp.h"
#include "openssl/x509.h"
#include "openssl/x509v3.h"

namespace mooring::base {
namespace {

constexpr absl::string_view kCertificateLabel = "CERTIFICATE";

// Returns whether the subject has anything but one common name and organisations.
bool ReadSubject(const X509_NAME* subject, Names& names) {
  bool others = false;
  bool has_common_name = false;
  for (int i = 0; i < X509_NAME_entry_count(subject); ++i) {
    const X509_NAME_ENTRY* entry = X509_NAME_get_entry(subject, i);
    uint8_t* utf8 = nullptr;
    const int size = ASN1_STRING_to_UTF8(&utf8, X509_NAME_ENTRY_get_data(entry));
    const bssl::UniquePtr<uint8_t> owner(utf8);
    const int field = size < 0 ? NID_undef : OBJ_obj2nid(X509_NAME_ENTRY_get_object(entry));
    if (field == NID_organizationName) {
      names.organizations.emplace_back(Text(utf8, size));
    } else if (field == NID_commonName) {
      // The last one counts, as it does for the API server.
      names.common_name = std::string(Text(utf8, size));
      if (has_common_name) others = true;
      has_common_name = true;
    } else {
      others = true;
    }
  }
  return others;
}

void ReadAlternativeName(const GENERAL_NAME* name, CertificateRequest& into) {
  int type = 0;
  const auto* value = static_cast<const ASN1_STRING*>(GENERAL_NAME_get0_value(name, &type));
  const std::optional<IpAddress> address =
      type == GEN_IPADD ? IpAddress::FromBytes(RawText(value)) : std::nullopt;
  if (address) {
    into.names.ip_addresses.push_back(address->ToString());
  } else if (type == GEN_DNS) {
    into.names.dns_names.push_back(RawText(value));
  } else if (type == GEN_EMAIL) {
    into.emails.push_back(RawText(value));
  } else if (type == GEN_URI) {
    into.uris.push_back(RawText(value));
  } else {
    into.other_alternative_names = true;
  }
}

// Null if the extension is absent; an error if it is repeated or damaged.
template <typename T>
absl::StatusOr<bssl::UniquePtr<T>> FindExtension(const STACK_OF(X509_EXTENSION) * extensions,
                                                 int nid) {
  constexpr int kAbsent = -1;
  int critical = kAbsent;
  bssl::UniquePtr<T> value(static_cast<T*>(X509V3_get_d2i(extensions, nid, &critical, nullptr)));
  if (value || critical == kAbsent) return value;
  return absl::InvalidArgumentError(
      absl::StrCat("its ", OBJ_nid2sn(nid), " is repeated or damaged"));
}

absl::Status ReadExtensions(const STACK_OF(X509_EXTENSION) * extensions, CertificateRequest& into) {
  MOORING_ASSIGN(const auto names, FindExtension<GENERAL_NAMES>(extensions, NID_subject_alt_name));
  for (const GENERAL_NAME* name : names.get()) ReadAlternativeName(name, into);
  MOORING_ASSIGN(const auto constraints,
                 FindExtension<BASIC_CONSTRAINTS>(extensions, NID_basic_constraints));
  into.requests_ca = constraints && constraints->ca != 0;
  return absl::OkStatus();
}

absl::StatusOr<Certificate> ReadCertificate(const std::optional<std::string>& der) {
  const bssl::UniquePtr<X509> x509 = der ? FromDer(d2i_X509, *der) : nullptr;
  if (!der || !x509) return absl::InvalidArgumentError("it is damaged or cut short");
  CertificateRequest content;
  ReadSubject(X509_get_subject_name(x509.get()), content.names);
  MOORING_TRY(ReadExtensions(X509_get0_extensions(x509.get()), content));
  Names issuer;
  ReadSubject(X509_get_issuer_name(x509.get()), issuer);
  const bssl::UniquePtr<EVP_PKEY> key(X509_get_pubkey(x509.get()));
  const uint32_t usages = X509_get_extended_key_usage(x509.get());
  Certificate certificate{.der = *der,
                          .names = std::move(content.names),
                          .public_key = ToDer(i2d_X509_PUBKEY, X509_get_X509_PUBKEY(x509.get())),
                          .is_ca = content.requests_ca,
                          .self_signed = key &&
                                         X509_NAME_cmp(X509_get_subject_name(x509.get()),
                                                       X509_get_issuer_name(x509.get())) == 0 &&
                                         X509_verify(x509.get(), key.get()) == 1,
                          .issuer_common_name = std::move(issuer.common_name),
                          .client_auth = (usages & (XKU_SSL_CLIENT | XKU_ANYEKU)) != 0,
                          .server_auth = (usages & (XKU_SSL_SERVER | XKU_ANYEKU)) != 0};
  MOORING_ASSIGN(certificate.not_before, ReadTime(X509_get0_notBefore(x509.get())));
  MOORING_ASSIGN(certificate.not_after, ReadTime(X509_get0_notAfter(x509.get())));
  return certificate;
}

// Go reads every list of requested extensions and BoringSSL only the first, so with two an approver
// would judge other names than the signer grants.
absl::Status ReadRequestedExtensions(X509_REQ* x509, CertificateRequest& into) {
  const int first = X509_REQ_get_attr_by_NID(x509, NID_ext_req, -1);
  if (first < 0) return absl::OkStatus();
  const bssl::UniquePtr<STACK_OF(X509_EXTENSION)> extensions(X509_REQ_get_extensions(x509));
  if (!extensions || X509_REQ_get_attr_by_NID(x509, NID_ext_req, first) >= 0 ||
      X509_ATTRIBUTE_count(X509_REQ_get_attr(x509, first)) != 1) {
    return absl::InvalidArgumentError("its list of extensions is repeated or damaged");
  }
  return ReadExtensions(extensions.get(), into);
}

absl::StatusOr<CertificateRequest> ReadRequest(const std::optional<std::string>& der) {
  const bssl::UniquePtr<X509_REQ> x509 = der ? FromDer(d2i_X509_REQ, *der) : nullptr;
  if (!x509) return absl::InvalidArgumentError("it is damaged or cut short");
  const bssl::UniquePtr<EVP_PKEY> key(X509_REQ_get_pubkey(x509.get()));
  const int type = key ? EVP_PKEY_id(key.get()) : EVP_PKEY_NONE;
  if (type != EVP_PKEY_EC && type != EVP_PKEY_RSA && type != EVP_PKEY_ED25519) {
    return absl::InvalidArgumentError("its key is not a valid ECDSA, RSA or Ed25519 key");
  }
  CertificateRequest request{.public_key = ToDer(i2d_PUBKEY, key.get()),
                             .key_bits = EVP_PKEY_bits(key.get()),
                             .signature_valid = X509_REQ_verify(x509.get(), key.get()) == 1};
  if (type != EVP_PKEY_EC)
    request.key_type = type == EVP_PKEY_RSA ? KeyType::kRsa : KeyType::kEd25519;
  request.other_subject_fields = ReadSubject(X509_REQ_get_subject_name(x509.get()), request.names);
  MOORING_TRY(ReadRequestedExtensions(x509.get(), request));
  return request;
}

}  // namespace

absl::StatusOr<std::vector<Certificate>> ParseCertificates(absl::string_view pem) {
  const absl::Cleanup clear_errors = ERR_clear_error;
  std::vector<Certificate> certificates;
  for (const PemBlock& block : DecodePem(pem)) {
    if (block.label != kCertificateLabel) continue;
    absl::StatusOr<Certificate> certificate = ReadCertificate(block.der);
    if (!certificate.ok())
      return Within(absl::StrCat("certificate ", certificates.size() + 1), certificate.status());
    certificates.push_back(*std::move(certificate));
  }
  if (certificates.empty())
    return absl::InvalidArgumentError("there is no certificate in PEM form");
  return certificates;
}

bool IsSignedBy(const Certificate& certificate, const Certificate& issuer) {
  const absl::Cleanup clear_errors = ERR_clear_error;
  const bssl::UniquePtr<X509> x509 = FromDer(d2i_X509, certificate.der);
  const bssl::UniquePtr<EVP_PKEY> key = FromDer(d2i_PUBKEY, issuer.public_key);
  return x509 && key && X509_verify(x509.get(), key.get()) == 1;
}

std::string ToPem(const std::vector<Certificate>& certificates) {
  std::string pem;
  for (const Certificate& certificate : certificates)
    pem += EncodePem(kCertificateLabel, certificate.der);
  return pem;
}

bool SamePair(const KeyPair* a, const KeyPair* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return std::equal(a->chain.begin(), a->chain.end(), b->chain.begin(), b->chain.end(),
                    [](const auto& x, const auto& y) { return x.der == y.der; });
}

absl::StatusOr<std::shared_ptr<const KeyPair>> LoadKeyPair(absl::string_view chain_pem,
                                                           absl::string_view key_pem) {
  KeyPair pair;
  MOORING_ASSIGN(pair.chain, ParseCertificates(chain_pem));
  MOORING_ASSIGN(pair.key, LoadKey(key_pem));
  if (pair.key->public_key() != pair.leaf().public_key) {
    return absl::InvalidArgumentError("the private key does not match the certificate");
  }
  return std::make_shared<const KeyPair>(std::move(pair));
}

absl::StatusOr<CertificateRequest> ParseCertificateRequest(absl::string_view pem) {
  const absl::Cleanup clear_errors = ERR_clear_error;
  // The signer reads the first block, and Go skips text that is not quite a block. Requiring
  // exactly one block ensures that the approver and the signer read the same request.
  const std::vector<PemBlock> blocks = DecodePem(pem);
  if (blocks.size() != 1 || blocks.front().label != "CERTIFICATE REQUEST") {
    return absl::InvalidArgumentError(
        "the request is not exactly one CERTIFICATE REQUEST in PEM form");
  }
  absl::StatusOr<CertificateRequest> request = ReadRequest(blocks.front().der);
  if (!request.ok()) return Within("the certificate request", request.status());
  return request;
}

}  // namespace mooring::base
