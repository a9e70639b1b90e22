#include "certmgr/client/client_keeper.h"
#include "certmgr/client/credential_files.h"

namespace mooring::certmgr {

absl::Status CheckClientFiles(const std::shared_ptr<base::Files>& files,
                              const ClientConfig& config) {
  const bool may_bootstrap = !config.bootstrap_kubeconfig.empty();
  const absl::StatusOr<LoadedKubeconfig> loaded = ReadKubeconfig(*files, config.kubeconfig);
  if (loaded.ok()) {
    if (loaded->credential.ok() || may_bootstrap) return absl::OkStatus();
    // The store may have a pair in place of the one that does not load.
    const PairStore store(files, config.cert_dir, kClientPrefix);
    const PairStore::Contents contents = store.Read();
    const bool uses_store = loaded->config.user.certificate_file == store.current_path();
    return uses_store || contents.current || !contents.others.empty() ? absl::OkStatus()
                                                                      : loaded->credential.status();
  }
  if (!may_bootstrap || !absl::IsNotFound(loaded.status())) return loaded.status();

  const absl::StatusOr<LoadedKubeconfig> bootstrap =
      ReadKubeconfig(*files, config.bootstrap_kubeconfig);
  if (bootstrap.ok()) return bootstrap->credential.status();
  // Whatever provisions the machine may still be about to write it.
  return absl::IsNotFound(bootstrap.status()) ? absl::OkStatus() : bootstrap.status();
}

}  // namespace mooring::certmgr
