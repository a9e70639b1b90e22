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

// Makes a machine key at `location` and stores it. An earlier key's file is kept as
// key.pem.replaced-N if `keep_old` is set, and otherwise that key is destroyed. Blocks.
absl::StatusOr<std::shared_ptr<const base::Signer>> MakeMachineKey(base::Files& files,
                                                                   base::KeyRing& keys,
                                                                   const std::string& location,
                                                                   const MachineFiles& paths,
                                                                   bool keep_old);

}  // namespace mooring::certmgr
