#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/pki/x509.h"
#include "kube/config/kubeconfig.h"

namespace mooring::kube {

// A token, a key pair or both.
struct Secrets {
  std::string token;
  std::shared_ptr<const base::KeyPair> pair;
  absl::Time expiry = absl::InfiniteFuture();
};

// Runs a credential plugin with no terminal, and kills it and its children after `timeout`. Blocks.
// An error ends with the last of the plugin's stderr, without secrets, and never quotes its stdout.
absl::StatusOr<Secrets> RunExecPlugin(const ExecPlugin& plugin, const Cluster& cluster,
                                      absl::Duration timeout);

}  // namespace mooring::kube
