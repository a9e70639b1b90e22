#include "certmgr/machine/machine_key.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/pki/p256.h"
#include "base/pki/x509.h"
#include "base/util/try.h"
#include "certmgr/machine/evidence.h"
#include "certmgr/store/pair_store.h"

namespace mooring::certmgr {
namespace {

using Key = std::shared_ptr<const base::Signer>;

absl::StatusOr<std::vector<std::string>> ReplacedFiles(base::Files& files,
                                                       const MachineFiles& paths) {
  MOORING_ASSIGN(std::vector<std::string> names, files.List(paths.directory));
  for (std::string& name : names) name = base::JoinPath(paths.directory, name);
  std::erase_if(
      names, [&](const auto& path) { return !absl::StartsWith(path, paths.key + ".replaced-"); });
  return names;
}

}  // namespace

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

absl::Status TrySigning(const base::Signer& key) {
  return key.Sign(base::kEcdsaP256Sha256, "mooring key check").status();
}

absl::StatusOr<Key> MakeMachineKey(base::Files& files, base::KeyRing& keys,
                                   const std::string& location, const MachineFiles& paths) {
  MOORING_TRY(files.MakeDirectories(paths.directory, 0755));
  MOORING_ASSIGN(Key key, keys.Generate(location, paths.directory));
  MOORING_TRY(base::ReplaceFile(files, paths.key, key->StoredForm(), 0600));
  MOORING_ASSIGN(const std::vector<std::string> earlier, ReplacedFiles(files, paths));
  for (const std::string& path : earlier) MOORING_TRY(files.Remove(path));
  keys.DestroyUnused(paths.directory).IgnoreError();  // The next new key tries again.
  return key;
}

absl::StatusOr<Key> ReplaceLostMachineKey(base::Files& files, base::KeyRing& keys,
                                          const std::string& location, const MachineFiles& paths) {
  MOORING_ASSIGN(const std::string lost, files.Read(paths.key));
  MOORING_ASSIGN(const std::vector<std::string> earlier, ReplacedFiles(files, paths));
  Key key;
  const auto revived = std::ranges::find_if(earlier, [&](const std::string& path) {
    key = keys.Bind(ParseMachineKey(files.Read(path).value_or("")).value_or(nullptr));
    return key && TrySigning(*key).ok();
  });
  if (revived == earlier.end()) {
    MOORING_ASSIGN(key, keys.Generate(location, paths.directory));
  }
  MOORING_ASSIGN(const std::string copy, UnusedName(files, paths.key, "replaced"));
  MOORING_TRY(base::ReplaceFile(files, copy, lost, 0600));
  MOORING_TRY(base::ReplaceFile(files, paths.key, key->StoredForm(), 0600));
  if (revived != earlier.end()) files.Remove(*revived).IgnoreError();
  keys.DestroyUnused(paths.directory).IgnoreError();
  return key;
}

}  // namespace mooring::certmgr
