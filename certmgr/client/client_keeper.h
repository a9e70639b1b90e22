#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/env/env.h"
#include "base/fs/files.h"
#include "certmgr/rotation/keeper.h"
#include "kube/client/client.h"
#include "kube/transport/transport.h"

namespace mooring::certmgr {

// The settings of a node's client credential. Each field has the meaning of the field of
// kubelet::Options with the same name, and paths are absolute.
struct ClientConfig {
  std::string node_name;
  std::string cert_dir;
  std::string kubeconfig;
  std::string bootstrap_kubeconfig;
  std::vector<std::string> api_servers;
  bool rotate_certificates = true;
  std::string machine_directory;  // Where a machine key may be. It may be empty.
};

// Refuses kubeconfigs that no amount of waiting would make usable. Blocks, and writes nothing.
absl::Status CheckClientFiles(const std::shared_ptr<base::Files>& files,
                              const ClientConfig& config);

// Gives `client` its cluster and the best credential at hand, renews that credential, and
// bootstraps a new one when there is none that works. `config` must outlive the keeper.
std::unique_ptr<Keeper> StartClientKeeper(base::Env& env, kube::Transport& transport,
                                          kube::Client& client, const ClientConfig& config);

}  // namespace mooring::certmgr
