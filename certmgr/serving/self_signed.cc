#include "certmgr/serving/self_signed.h"

#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/util/try.h"
#include "certmgr/store/pair_store.h"

namespace mooring::certmgr {
namespace {

constexpr absl::string_view kOrganization = "mooring:self-signed";
constexpr absl::Duration kLifetime = absl::Hours(24 * 365);
constexpr absl::Duration kBackdating = absl::Hours(1);

absl::Status SaveKey(base::Files& files, const std::string& path, const base::Signer& key,
                     const std::string& retired) {
  const absl::StatusOr<std::string> text = files.Read(path);
  if (!absl::IsNotFound(text.status())) {
    MOORING_TRY(text.status());
    const auto old = base::LoadKey(*text);
    if (old.ok() && (*old)->public_key() == key.public_key()) return absl::OkStatus();
    if (old.ok() && (*old)->public_key() != retired)
      return absl::FailedPreconditionError(path + " holds another key");
    if (!old.ok()) MOORING_TRY(SetAside(files, path));
  }
  return base::ReplaceFile(files, path, key.StoredForm(), 0600);
}

}  // namespace

bool IsGenerated(const base::Certificate& certificate) {
  if (certificate.self_signed) {
    return certificate.names.organizations == std::vector{std::string(kOrganization)};
  }
  // A kubelet makes a throwaway CA named HOST-ca@SECONDS, which signs for HOST@SECONDS.
  const std::pair<absl::string_view, absl::string_view> subject =
      absl::StrSplit(certificate.names.common_name, '@');
  int64_t seconds = 0;
  return absl::SimpleAtoi(subject.second, &seconds) &&
         absl::StartsWith(certificate.issuer_common_name, absl::StrCat(subject.first, "-ca@"));
}

absl::StatusOr<std::shared_ptr<const base::KeyPair>> SelfSign(
    const std::string& node_name, base::Names names, std::shared_ptr<const base::Signer> key,
    absl::Time now, uint64_t serial) {
  names.common_name = node_name;
  names.organizations = {std::string(kOrganization)};
  MOORING_ASSIGN(const std::string pem, base::SignCertificate({.names = std::move(names),
                                                               .public_key = key->public_key(),
                                                               .serial = serial,
                                                               .not_before = now - kBackdating,
                                                               .not_after = now + kLifetime,
                                                               .server_auth = true},
                                                              *key, nullptr));
  MOORING_ASSIGN(std::vector<base::Certificate> chain, base::ParseCertificates(pem));
  return std::make_shared<const base::KeyPair>(base::KeyPair{std::move(chain), std::move(key)});
}

absl::Status SaveSelfSigned(base::Files& files, const std::string& directory,
                            const base::KeyPair& pair, const std::string& retired) {
  MOORING_TRY(files.MakeDirectories(directory, 0755));
  const std::string path = base::JoinPath(directory, kLocalCertificateName);
  const absl::StatusOr<std::string> text = files.Read(path);
  if (!absl::IsNotFound(text.status())) {
    MOORING_TRY(text.status());
    const auto old = base::ParseCertificates(*text);
    if (old.ok() && !IsGenerated(old->front()))
      return absl::FailedPreconditionError(path + " is an operator's");
    if (!old.ok()) MOORING_TRY(SetAside(files, path));
  }
  MOORING_TRY(SaveKey(files, base::JoinPath(directory, kLocalKeyName), *pair.key, retired));
  return base::ReplaceFile(files, path, base::ToPem(pair.chain), 0644);
}

}  // namespace mooring::certmgr
