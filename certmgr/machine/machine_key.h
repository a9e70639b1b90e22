#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/fs/files.h"
#include "base/keys/key_ring.h"
#include "base/pki/keys.h"

// The long-lived key that identifies a machine, and its files.
namespace mooring::certmgr {

struct MachineFiles {
  // The directory lies outside the certificate directory, so that it outlasts a reset of that one.
  static std::string DirectoryUnder(const std::string& root_dir);
  explicit MachineFiles(const std::string& directory);

  std::string directory;
  std::string key;
  std::string certificate;  // It exists only if a factory's CA has issued one.
};

// Fails with DataLoss unless the text holds a P-256 key or a reference to one.
absl::StatusOr<std::shared_ptr<const base::Signer>> ParseMachineKey(absl::string_view text);
// Returns the certificates in DER, if the first is for `key` and they fit into evidence.
absl::StatusOr<std::vector<std::string>> ParseMachineChain(absl::string_view pem,
                                                           const base::Signer& key);

// These two store a machine key and return it. A new one is made at `location`. They block.

// Makes a key, and destroys every earlier one.
absl::StatusOr<std::shared_ptr<const base::Signer>> MakeMachineKey(base::Files& files,
                                                                   base::KeyRing& keys,
                                                                   const std::string& location,
                                                                   const MachineFiles& paths);
// Replaces a key that is lost or damaged, and keeps its file as key.pem.replaced-N. It goes back to
// the key in such a file if that signs again, as it does when the wrong TPM was attached for a
// time.
absl::StatusOr<std::shared_ptr<const base::Signer>> ReplaceLostMachineKey(
    base::Files& files, base::KeyRing& keys, const std::string& location,
    const MachineFiles& paths);

// Returns OK if a key that has been bound signs, and otherwise its store's error. Blocks.
absl::Status TrySigning(const base::Signer& key);

}  // namespace mooring::certmgr
