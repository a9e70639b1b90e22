#include "certmgr/csr/csr.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/pki/key_reference.h"
#include "base/util/try.h"
#include "certmgr/store/pair_store.h"

namespace mooring::certmgr {
namespace {

using Strings = std::vector<std::string>;

constexpr size_t kNameHashBytes = 12;

bool Has(const Strings& list, absl::string_view item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

bool HasAll(const Strings& have, const Strings& want) {
  return std::all_of(want.begin(), want.end(), [&](const auto& item) { return Has(have, item); });
}

Strings Lowered(Strings list) {
  for (std::string& item : list) absl::AsciiStrToLower(&item);
  return list;
}

// With lengths, so that no two inputs give one text.
void AppendList(std::string& text, Strings list) {
  std::sort(list.begin(), list.end());
  for (const std::string& item : list) absl::StrAppend(&text, item.size(), ":", item);
  text += ";";
}

}  // namespace

Purpose ClientPurpose() {
  return {.name = std::string(kClientPrefix),
          .signer = "kubernetes.io/kube-apiserver-client-kubelet",
          .usages = {"digital signature", "client auth"}};
}

Purpose ServingPurpose() {
  return {.name = std::string(kServingPrefix),
          .signer = "kubernetes.io/kubelet-serving",
          .usages = {"digital signature", "server auth"}};
}

base::Names NodeNames(absl::string_view node_name) {
  return {.common_name = absl::StrCat(kNodeUserPrefix, node_name),
          .organizations = {"system:nodes"}};
}

bool Covers(const base::Names& have, const base::Names& want) {
  return have.common_name == want.common_name && HasAll(have.organizations, want.organizations) &&
         HasAll(Lowered(have.dns_names), Lowered(want.dns_names)) &&
         HasAll(have.ip_addresses, want.ip_addresses);
}

std::string ListAlternativeNames(const base::Names& names) {
  Strings all = names.dns_names;
  all.insert(all.end(), names.ip_addresses.begin(), names.ip_addresses.end());
  return absl::StrJoin(all, ", ");
}

std::string CsrTemplate::Name() const {
  std::string text;
  for (const Strings& list :
       {Strings{key->public_key()}, Strings{purpose.signer}, purpose.usages,
        Strings{absl::StrCat(absl::ToInt64Seconds(purpose.lifetime))}, Strings{names.common_name},
        names.organizations, names.dns_names, names.ip_addresses}) {
    AppendList(text, list);
  }
  return absl::StrCat(purpose.name, "-",
                      absl::BytesToHexString(base::Sha256(text).substr(0, kNameHashBytes)));
}

absl::StatusOr<api::Csr> CsrTemplate::ToCsr() const {
  api::Csr csr;
  csr.mutable_metadata()->set_name(Name());
  api::CsrSpec& spec = *csr.mutable_spec();
  MOORING_ASSIGN(*spec.mutable_request(), base::MakeCertificateRequest(names, *key));
  spec.set_signer_name(purpose.signer);
  for (const std::string& usage : purpose.usages) spec.add_usages(usage);
  if (purpose.lifetime > absl::ZeroDuration()) {
    spec.set_expiration_seconds(static_cast<int32_t>(absl::ToInt64Seconds(purpose.lifetime)));
  }
  return csr;
}

bool CsrTemplate::Matches(const api::Csr& csr) const {
  const api::CsrSpec& spec = csr.spec();
  const auto request = base::ParseCertificateRequest(spec.request());
  return request.ok() && request->signature_valid && request->public_key == key->public_key() &&
         Covers(request->names, names) && Covers(names, request->names) &&
         spec.signer_name() == purpose.signer &&
         spec.expiration_seconds() == absl::ToInt64Seconds(purpose.lifetime) &&
         std::is_permutation(spec.usages().begin(), spec.usages().end(), purpose.usages.begin(),
                             purpose.usages.end());
}

absl::StatusOr<std::shared_ptr<const base::KeyPair>> CsrTemplate::Accept(
    absl::string_view chain_pem) const {
  MOORING_ASSIGN(std::vector<base::Certificate> chain, base::ParseCertificates(chain_pem));
  const base::Certificate& leaf = chain.front();
  if (leaf.public_key != key->public_key()) return absl::DataLossError("it is for another key");
  if (!Covers(leaf.names, names)) {
    return absl::DataLossError(
        absl::StrCat("it lacks a requested name, having CN=", leaf.names.common_name,
                     ", O=", absl::StrJoin(leaf.names.organizations, "+"),
                     " and the alternative names [", ListAlternativeNames(leaf.names), "]"));
  }
  if ((Has(purpose.usages, "client auth") && !leaf.client_auth) ||
      (Has(purpose.usages, "server auth") && !leaf.server_auth)) {
    return absl::DataLossError("it lacks a requested usage");
  }
  // Like a pair from a file it only refers to a key in a store, so that a copy does not keep that
  // key.
  const base::KeyReference* reference = key->reference();
  return std::make_shared<const base::KeyPair>(base::KeyPair{
      std::move(chain),
      reference != nullptr ? std::make_shared<base::ReferencedKey>(*reference) : key});
}

}  // namespace mooring::certmgr
