#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/fs/files.h"
#include "base/pki/x509.h"

namespace mooring::certmgr {

inline constexpr absl::string_view kClientPrefix = "kubelet-client";
inline constexpr absl::string_view kServingPrefix = "kubelet-server";

struct StoredPair {
  std::shared_ptr<const base::KeyPair> pair;
  std::string path;
};

// One certificate's files, laid out as the kubelet does: PREFIX-current.pem is a link to
// PREFIX-TIME.pem, which holds the chain and then the key. Read and Save block.
class PairStore {
 public:
  struct Contents {
    std::optional<StoredPair> current;
    std::vector<StoredPair> others;      // The latest first.
    std::vector<absl::Status> problems;  // One for each file that does not load.
  };

  PairStore(std::shared_ptr<base::Files> files, std::string directory, absl::string_view prefix);

  // Loads every pair that is there, and changes nothing.
  Contents Read() const;

  // Makes `pair` the current one, in such a way that the old or the new pair loads whenever the
  // power fails. It sets damaged files aside, and keeps only this pair and, if its key is in the
  // same key store, the one before it. Calls must not overlap.
  absl::Status Save(const base::KeyPair& pair, absl::Time now) const;

  base::Files& files() const { return *files_; }
  const std::string& directory() const { return directory_; }
  std::string current_path() const { return Path("-current.pem"); }
  std::string pending_path() const { return Path("-pending.key"); }

 private:
  std::string Path(absl::string_view suffix) const;
  absl::StatusOr<std::vector<std::string>> DatedPaths() const;
  absl::Status SetDamagedAside() const;
  absl::StatusOr<std::string> EnsureDatedFile(const base::KeyPair& pair, absl::Time now) const;
  absl::Status PointCurrentAt(const std::string& path) const;
  void Prune(const std::string& current, const base::KeyPair* previous) const;

  std::shared_ptr<base::Files> files_;
  std::string directory_;
  std::string prefix_;
};

// Blocks. DataLoss if the files were read but hold no pair.
absl::StatusOr<StoredPair> ReadPair(base::Files& files, const std::string& certificate_path,
                                    const std::string& key_path);

// PATH.LABEL-N for the first N that no file has. Blocks.
absl::StatusOr<std::string> UnusedName(base::Files& files, const std::string& path,
                                       absl::string_view label);

// Renames the file to PATH.damaged-N. Blocks.
absl::Status SetAside(base::Files& files, const std::string& path);

}  // namespace mooring::certmgr
