#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "certmgr/client/client_keeper.h"
#include "certmgr/serving/serving_keeper.h"
#include "mooring/options.h"
#include "nodestatus/config/config.h"

namespace mooring::kubelet {

// The public Options, split into the typed settings of the packages below kubelet/.
struct NodeConfig {
  nodestatus::Config status;
  certmgr::ClientConfig client;
  std::optional<certmgr::ServingConfig> serving;  // Unset if nothing needs a serving certificate.
  bool ready_requires_serving_cert = false;
};

// Parses every setting that is written as text. An error names the setting.
absl::StatusOr<NodeConfig> ParseNodeConfig(const Options& options);

}  // namespace mooring::kubelet
