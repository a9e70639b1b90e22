#pragma once

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/fs/files.h"
#include "certmgr/rotation/keeper.h"
#include "kube/client/client.h"
#include "kube/informer/node_informer.h"

namespace mooring::certmgr {

// The part of env.waits that says why there is no usable serving certificate.
inline constexpr absl::string_view kServingPart = "serving-certificate";

// The settings of a node's serving certificate. Each field has the meaning of the field of
// kubelet::Options with the same name, and paths are absolute.
struct ServingConfig {
  std::string node_name;
  std::string cert_dir;
  std::string kubeconfig;  // Only for naming in remedies.
  bool server_tls_bootstrap = false;
  bool wait_for_cloud_provider = true;
  std::string tls_cert_file;
  std::string tls_private_key_file;
};

// Refuses an operator's certificate and key that do not load. Blocks, and writes nothing.
absl::Status CheckServingFiles(base::Files& files, const ServingConfig& config);

// Keeps the secure port's certificate. As the settings say, the cluster issues it for the
// informer's addresses, or it comes from the operator's files, or it is self-signed.
std::unique_ptr<Keeper> StartServingKeeper(base::Env& env, kube::Client& client,
                                           kube::NodeInformer& informer, ServingConfig config);

}  // namespace mooring::certmgr
