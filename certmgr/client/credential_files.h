#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fs/files.h"
#include "certmgr/rotation/choice.h"
#include "certmgr/store/pair_store.h"
#include "kube/config/kubeconfig.h"

// The files that a node's client credentials come from. All of this blocks.
namespace mooring::certmgr {

// A kubeconfig with its user's files read.
struct LoadedKubeconfig {
  kube::Kubeconfig config;
  absl::StatusOr<kube::Credential> credential;  // NotFound if the user has none.
};

// NotFound if there is no such file, or `path` is empty.
absl::StatusOr<LoadedKubeconfig> ReadKubeconfig(base::Files& files, const std::string& path);

// The files, besides the kubeconfig itself, that the credential is read from.
std::vector<std::string> UserFiles(const absl::StatusOr<LoadedKubeconfig>& loaded);

// Every credential that the kubeconfig and the store hold.
struct StoredCredentials {
  absl::StatusOr<LoadedKubeconfig> kubeconfig;
  // In order of preference. Those that are not this node's to use are marked as unfit.
  std::vector<Candidate> candidates;
  std::optional<Candidate> current;     // The store's current pair.
  std::optional<Candidate> configured;  // The kubeconfig's credential, unless it names that pair.
  std::vector<absl::Status> problems;   // One for each file that does not load.

  // Replaces each copy of `pair` with that pair, so that memory holds it once.
  void Share(const std::shared_ptr<const base::KeyPair>& pair);
};

StoredCredentials ReadStoredCredentials(const PairStore& store, const std::string& kubeconfig,
                                        const std::string& node_name);

// Makes `path` a kubeconfig for this cluster and the pair in `pair_path`. One that says anything
// else is kept as PATH.replaced-N.
absl::Status WriteKubeconfig(base::Files& files, const std::string& path,
                             const kube::Cluster& cluster, const std::string& pair_path);

}  // namespace mooring::certmgr
