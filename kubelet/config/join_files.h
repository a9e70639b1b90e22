#pragma once

#include <string>

#include "base/fs/files.h"

namespace mooring::kubelet {

// What `mooring join` stores in the root directory, and `mooring run` finds there. This is a stored
// format. All three are ordinary files that a kubelet can use too.
struct JoinFiles {
  explicit JoinFiles(const std::string& root_dir)
      : ca(base::JoinPath(root_dir, "ca.crt")),
        bootstrap_kubeconfig(base::JoinPath(root_dir, "bootstrap-kubeconfig")),
        config(base::JoinPath(root_dir, "join.yaml")) {}

  // The cluster's CA bundle, in PEM.
  std::string ca;
  // The server's address and the bootstrap token.
  std::string bootstrap_kubeconfig;
  // A KubeletConfiguration that is read before --config. It is written last, so it marks the
  // directory as joined.
  std::string config;
};

}  // namespace mooring::kubelet
