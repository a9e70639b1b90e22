#include "certmgr/serving/stored_certificates.h"

#include "certmgr/rotation/slot.h"
#include "certmgr/serving/self_signed.h"
#include "certmgr/store/pair_store.h"

namespace mooring::certmgr {

StoredCertificates ReadStoredCertificates(const std::shared_ptr<base::Files>& files,
                                          const std::string& cert_dir) {
  StoredCertificates result;
  const auto read = [&](absl::string_view prefix) -> std::optional<CertificateInfo> {
    const PairStore::Contents contents = PairStore(files, cert_dir, prefix).Read();
    for (const absl::Status& problem : contents.problems)
      result.problems.emplace_back(problem.message());
    if (contents.current) return Describe(*contents.current, std::nullopt);
    if (contents.others.empty()) return std::nullopt;
    return Describe(contents.others.front(), std::nullopt);
  };
  result.client = read(kClientPrefix);
  result.serving = read(kServingPrefix);
  if (result.serving) return result;

  const auto local = ReadPair(*files, base::JoinPath(cert_dir, kLocalCertificateName),
                              base::JoinPath(cert_dir, kLocalKeyName));
  if (local.ok()) {
    result.serving = Describe(*local, std::nullopt);
  } else if (!absl::IsNotFound(local.status())) {
    result.problems.emplace_back(local.status().message());
  }
  return result;
}

}  // namespace mooring::certmgr
