#include "base/pki/chain_certificate.h"

#include <array>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "openssl/obj.h"
#include "openssl/x509v3.h"

namespace mooring::base {
namespace {

std::string NameText(const X509_NAME* name) {
  std::array<char, 200> text{};
  X509_NAME_oneline(name, text.data(), text.size());
  return Quoted(text.data());
}

// Returns nothing for the types that Go does not read, such as a directory name.
std::optional<GeneralName> ReadGeneralName(const GENERAL_NAME* name) {
  using enum GeneralName::Type;
  int tag = 0;
  const void* value = GENERAL_NAME_get0_value(name, &tag);
  for (const auto& [known_tag, type] : {std::pair(GEN_DNS, kDns), std::pair(GEN_IPADD, kIp),
                                        std::pair(GEN_EMAIL, kEmail), std::pair(GEN_URI, kUri)}) {
    if (tag == known_tag) return GeneralName{type, RawText(static_cast<const ASN1_STRING*>(value))};
  }
  return std::nullopt;
}

// Each function below reads one extension, and says how that went.
enum class Reading { kHandled, kUnhandled, kMalformed };

Reading ReadAlternativeNames(absl::string_view der, ChainCertificate& into) {
  const bssl::UniquePtr<GENERAL_NAMES> names = FromDer(d2i_GENERAL_NAMES, der);
  if (!names) return Reading::kMalformed;
  for (const GENERAL_NAME* encoded : names.get()) {
    std::optional<GeneralName> name = ReadGeneralName(encoded);
    if (!name) continue;
    if (name->type == GeneralName::Type::kIp && name->value.size() != 4 && name->value.size() != 16)
      return Reading::kMalformed;
    into.alternative_names.push_back(*std::move(name));
  }
  return into.alternative_names.empty() ? Reading::kUnhandled : Reading::kHandled;
}

Reading ReadNameConstraints(X509_EXTENSION* extension, ChainCertificate& into) {
  const bssl::UniquePtr<NAME_CONSTRAINTS> all(
      static_cast<NAME_CONSTRAINTS*>(X509V3_EXT_d2i(extension)));
  if (!all) return Reading::kMalformed;
  Reading reading = Reading::kHandled;
  for (const auto& [subtrees, list] :
       {std::pair(all->permittedSubtrees, &into.constraints.permitted),
        std::pair(all->excludedSubtrees, &into.constraints.excluded)}) {
    for (const GENERAL_SUBTREE* subtree : subtrees) {
      std::optional<GeneralName> constraint = ReadGeneralName(subtree->base);
      if (!constraint) {
        reading = Reading::kUnhandled;
      } else if (IsValidConstraint(*constraint)) {
        list->push_back(*std::move(constraint));
      } else {
        return Reading::kMalformed;
      }
    }
  }
  return reading;
}

Reading ReadBasicConstraints(absl::string_view der, ChainCertificate& into) {
  const bssl::UniquePtr<BASIC_CONSTRAINTS> basic = FromDer(d2i_BASIC_CONSTRAINTS, der);
  if (!basic) return Reading::kMalformed;
  into.is_ca = basic->ca != 0;
  if (basic->pathlen != nullptr && ASN1_INTEGER_get(basic->pathlen) >= 0)
    into.max_intermediates = ASN1_INTEGER_get(basic->pathlen);
  return Reading::kHandled;
}

Reading ReadKeyUsage(absl::string_view der, ChainCertificate& into) {
  constexpr int kKeyCertSignBit = 5;
  const bssl::UniquePtr<ASN1_BIT_STRING> bits = FromDer(d2i_ASN1_BIT_STRING, der);
  if (!bits) return Reading::kMalformed;
  into.may_sign_certificates = ASN1_BIT_STRING_get_bit(bits.get(), kKeyCertSignBit) == 1 ||
                               RawText(bits.get()).find_first_not_of('\0') == std::string::npos;
  return Reading::kHandled;
}

Reading ReadExtendedKeyUsage(absl::string_view der, ChainCertificate& into) {
  const bssl::UniquePtr<EXTENDED_KEY_USAGE> list = FromDer(d2i_EXTENDED_KEY_USAGE, der);
  if (!list) return Reading::kMalformed;
  std::set<int> usages;
  for (const ASN1_OBJECT* usage : list.get()) usages.insert(OBJ_obj2nid(usage));
  const bool any = usages.empty() || usages.contains(NID_anyExtendedKeyUsage);
  into.allows_server_auth = any || usages.contains(NID_server_auth);
  into.allows_client_auth = any || usages.contains(NID_client_auth);
  return Reading::kHandled;
}

Reading ReadExtension(X509_EXTENSION* extension, ChainCertificate& into) {
  const std::string der = RawText(X509_EXTENSION_get_data(extension));
  switch (OBJ_obj2nid(X509_EXTENSION_get_object(extension))) {
    case NID_subject_alt_name:
      return ReadAlternativeNames(der, into);
    case NID_name_constraints:
      return ReadNameConstraints(extension, into);
    case NID_basic_constraints:
      return ReadBasicConstraints(der, into);
    case NID_key_usage:
      return ReadKeyUsage(der, into);
    case NID_ext_key_usage:
      return ReadExtendedKeyUsage(der, into);
    // These restrict nothing for a verifier that asks for no policy and checks no revocation.
    case NID_certificate_policies:
    case NID_policy_mappings:
    case NID_inhibit_any_policy:
    case NID_crl_distribution_points:
      return Reading::kHandled;
    default:
      return Reading::kUnhandled;
  }
}

absl::Status ReadExtensions(ChainCertificate& into) {
  std::set<std::string> seen;
  for (int i = 0; i < X509_get_ext_count(into.x509.get()); ++i) {
    X509_EXTENSION* extension = X509_get_ext(into.x509.get(), i);
    const ASN1_OBJECT* id = X509_EXTENSION_get_object(extension);
    std::array<char, 80> name{};
    OBJ_obj2txt(name.data(), name.size(), id, /*always_return_oid=*/0);
    const bool repeated = !seen.emplace(Text(OBJ_get0_data(id), OBJ_length(id))).second;
    const Reading reading = repeated ? Reading::kMalformed : ReadExtension(extension, into);
    if (reading == Reading::kMalformed) {
      return absl::InvalidArgumentError(
          absl::StrCat("its extension ", name.data(), " is repeated or damaged"));
    }
    if (reading == Reading::kUnhandled && X509_EXTENSION_get_critical(extension) != 0)
      into.unhandled_critical_extension = name.data();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ChainCertificate>> ChainCertificate::Parse(
    absl::string_view der) {
  const auto parsed = std::make_shared<ChainCertificate>();
  parsed->der = std::string(der);
  parsed->x509 = FromDer(d2i_X509, der);
  X509* x509 = parsed->x509.get();
  if (x509 == nullptr) return absl::InvalidArgumentError("it is damaged or cut short");
  parsed->key.reset(X509_get_pubkey(x509));
  parsed->public_key = ToDer(i2d_X509_PUBKEY, X509_get_X509_PUBKEY(x509));
  parsed->subject = ToDer(i2d_X509_NAME, X509_get_subject_name(x509));
  parsed->issuer = ToDer(i2d_X509_NAME, X509_get_issuer_name(x509));
  parsed->subject_text = NameText(X509_get_subject_name(x509));
  parsed->issuer_text = NameText(X509_get_issuer_name(x509));
  if (const auto* id = X509_get0_subject_key_id(x509)) parsed->key_id = RawText(id);
  if (const auto* id = X509_get0_authority_key_id(x509)) parsed->issuer_key_id = RawText(id);
  parsed->predates_extensions = X509_get_version(x509) != X509_VERSION_3;
  MOORING_ASSIGN(parsed->not_before, ReadTime(X509_get0_notBefore(x509)));
  MOORING_ASSIGN(parsed->not_after, ReadTime(X509_get0_notAfter(x509)));
  MOORING_TRY(ReadExtensions(*parsed));
  return parsed;
}

}  // namespace mooring::base
