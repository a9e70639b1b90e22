#include "certmgr/machine/machine_key.h"

#include "base/pki/p256.h"
#include "base/pki/x509.h"
#include "base/util/try.h"
#include "certmgr/machine/evidence.h"
#include "certmgr/store/pair_store.h"

namespace mooring::certmgr {

std::string MachineFiles::DirectoryUnder(const std::string& root_dir) {
  return base::JoinPath(root_dir, "machine");
}

MachineFiles::MachineFiles(const std::string& directory)
    : directory(directory),
      key(base::JoinPath(directory, "key.pem")),
      certificate(base::JoinPath(directory, "certificate.pem")) {}

absl::StatusOr<std::shared_ptr<const base::Signer>> ParseMachineKey(absl::string_view text) {
  auto key = base::LoadKey(text);
  if (!key.ok()) return absl::DataLossError(key.status().message());
  if (!base::IsP256Key((*key)->public_key())) return absl::DataLossError("the key is not on P-256");
  return key;
}

absl::StatusOr<std::vector<std::string>> ParseMachineChain(absl::string_view pem,
                                                           const base::Signer& key) {
  MOORING_ASSIGN(const std::vector<base::Certificate> certificates, base::ParseCertificates(pem));
  if (certificates.front().public_key != key.public_key())
    return absl::InvalidArgumentError("the first certificate is not for this machine's key");
  constexpr size_t kLongestSignature = 72;
  Evidence trial{.public_key = key.public_key(), .signature = std::string(kLongestSignature, 's')};
  for (const base::Certificate& certificate : certificates) trial.chain.push_back(certificate.der);
  if (const absl::Status fits = Evidence::Parse(trial.Format()).status(); !fits.ok())
    return base::Within("the certificates do not fit into evidence", fits);
  return trial.chain;
}

absl::StatusOr<std::shared_ptr<const base::Signer>> MakeMachineKey(base::Files& files,
                                                                   base::KeyRing& keys,
                                                                   const std::string& location,
                                                                   const MachineFiles& paths,
                                                                   bool keep_old) {
  MOORING_TRY(files.MakeDirectories(paths.directory, 0755));
  MOORING_ASSIGN(auto key, keys.Generate(location, paths.directory));
  if (const absl::StatusOr<std::string> old = files.Read(paths.key); old.ok() && keep_old) {
    MOORING_ASSIGN(const std::string copy, UnusedName(files, paths.key, "replaced"));
    MOORING_TRY(base::ReplaceFile(files, copy, *old, 0600));
  }
  MOORING_TRY(base::ReplaceFile(files, paths.key, key->StoredForm(), 0600));
  keys.DestroyUnused(paths.directory).IgnoreError();  // The next new key tries again.
  return key;
}

}  // namespace mooring::certmgr
