#include "certmgr/client/credential_files.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/util/try.h"
#include "certmgr/csr/csr.h"

namespace mooring::certmgr {
namespace {

std::string WhyUnfit(const kube::Credential& credential, const std::string& node_name) {
  if (!credential.pair) return "";
  const base::Certificate& leaf = credential.pair->leaf();
  const std::string user = NodeNames(node_name).common_name;
  if (absl::StartsWith(leaf.names.common_name, kNodeUserPrefix) && leaf.names.common_name != user) {
    return absl::StrCat("it is for ", leaf.names.common_name, ", not ", user);
  }
  return leaf.client_auth ? "" : "it is not a client certificate";
}

bool Uses(const kube::User& user, const std::string& pair_path) {
  return user == kube::User{.certificate_file = pair_path, .key_file = pair_path};
}

}  // namespace

absl::StatusOr<LoadedKubeconfig> ReadKubeconfig(base::Files& files, const std::string& path) {
  if (path.empty()) return absl::NotFoundError("no kubeconfig is named");
  absl::StatusOr<kube::Kubeconfig> config = kube::LoadKubeconfig(files, path);
  if (!config.ok()) {
    // The kubelet does not sync its kubeconfig, so a power cut can leave an empty one.
    const bool empty = files.Read(path).value_or("unread").empty();
    return empty ? absl::NotFoundError(path + " is empty") : config.status();
  }
  absl::StatusOr<kube::Credential> credential = kube::LoadCredential(files, config->user);
  if (config->user == kube::User()) credential = absl::NotFoundError("its user has no credential");
  if (!credential.ok()) credential = base::Within(path, credential.status());
  return LoadedKubeconfig{*std::move(config), std::move(credential)};
}

std::vector<std::string> UserFiles(const absl::StatusOr<LoadedKubeconfig>& loaded) {
  std::vector<std::string> paths;
  if (!loaded.ok()) return paths;
  const kube::User& user = loaded->config.user;
  if (!user.certificate_file.empty()) paths.push_back(user.certificate_file);
  if (!user.key_file.empty() && user.key_file != user.certificate_file)
    paths.push_back(user.key_file);
  return paths;
}

void StoredCredentials::Share(const std::shared_ptr<const base::KeyPair>& pair) {
  const auto share = [&pair](kube::Credential& credential) {
    const std::shared_ptr<const base::KeyPair>& own = credential.pair;
    if (pair && SamePair(own.get(), pair.get()) &&
        own->key->StoredForm() == pair->key->StoredForm()) {
      credential.pair = pair;
    }
  };
  for (Candidate& candidate : candidates) share(candidate.credential);
  if (current) share(current->credential);
  if (kubeconfig.ok() && kubeconfig->credential.ok()) share(*kubeconfig->credential);
}

StoredCredentials ReadStoredCredentials(const PairStore& store, const std::string& kubeconfig,
                                        const std::string& node_name) {
  PairStore::Contents contents = store.Read();
  StoredCredentials stored{.kubeconfig = ReadKubeconfig(store.files(), kubeconfig),
                           .candidates = Candidates(contents),
                           .problems = std::move(contents.problems)};
  for (Candidate& candidate : stored.candidates)
    candidate.unfit = WhyUnfit(candidate.credential, node_name);
  if (contents.current) stored.current = stored.candidates.front();

  if (!stored.kubeconfig.ok()) {
    if (!absl::IsNotFound(stored.kubeconfig.status()))
      stored.problems.push_back(stored.kubeconfig.status());
    return stored;
  }
  const auto& [config, credential] = *stored.kubeconfig;
  if (Uses(config.user, store.current_path())) return stored;
  if (!credential.ok()) {
    stored.problems.push_back(credential.status());
    return stored;
  }
  const std::string& file = config.user.certificate_file;
  stored.configured = {.credential = *credential,
                       .path = file.empty() ? kubeconfig : file,
                       .unfit = WhyUnfit(*credential, node_name)};
  // The store's pair is a renewal of a certificate with the same name, and so comes first. Any
  // other credential in the kubeconfig is an operator's decision.
  const bool continued = credential->pair && contents.current &&
                         credential->pair->leaf().names.common_name ==
                             contents.current->pair->leaf().names.common_name;
  stored.candidates.insert(stored.candidates.begin() + (continued ? 1 : 0), *stored.configured);
  return stored;
}

absl::Status WriteKubeconfig(base::Files& files, const std::string& path_or_link,
                             const kube::Cluster& cluster, const std::string& pair_path) {
  const absl::StatusOr<kube::Kubeconfig> old = kube::LoadKubeconfig(files, path_or_link);
  if (old.ok() && old->cluster == cluster && Uses(old->user, pair_path)) return absl::OkStatus();
  // The link may be on a read-only file system, so the copy goes beside its target too.
  const std::string path = base::FollowLinks(files, path_or_link);
  MOORING_TRY(files.MakeDirectories(base::DirName(path), 0755));
  const absl::StatusOr<std::string> text = files.Read(path);
  if (!absl::IsNotFound(text.status())) MOORING_TRY(text.status());
  if (text.ok() && !text->empty()) {
    MOORING_ASSIGN(const std::string copy, UnusedName(files, path, "replaced"));
    MOORING_TRY(base::ReplaceFile(files, copy, *text, 0600));
  }
  return base::ReplaceFile(files, path, kube::FormatKubeconfig(cluster, pair_path), 0600);
}

}  // namespace mooring::certmgr
