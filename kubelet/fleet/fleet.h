#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/log/log.h"
#include "kube/session/session.h"
#include "kubelet/fleet/tally.h"

namespace mooring::fleet {

// Every simulated Node has this label and this taint, with its fleet's name prefix as the value.
inline constexpr char kFleetKey[] = "mooring/simulated";

// These are the flags of `mooring fleet`, and errors call them by those names.
struct Settings {
  std::string bootstrap_kubeconfig;
  int nodes = 0;
  std::string name_prefix = "sim";
  std::string first_ip = "198.18.0.1";
  std::string state_dir;  // If empty, the nodes' files are kept in memory.
  double rate = 20;       // How many nodes start each second.
  bool serving_certificates = false;
  int verbosity = 0;
};

// Many Agents in one group, each with its own keys, files and connection. Not thread-safe.
class Fleet {
 public:
  // Checks the settings, raises the limit on open files, and begins to start the nodes. If `log`
  // is null, their records are discarded.
  static absl::StatusOr<std::unique_ptr<Fleet>> Start(const Settings& settings, LogSink log);
  virtual ~Fleet() = default;

  virtual Tally Count() = 0;
};

// Deletes the Nodes that a fleet with this prefix registered, and returns how many.
absl::StatusOr<int> RemoveNodes(kube::Session& admin, const std::string& name_prefix);

}  // namespace mooring::fleet
