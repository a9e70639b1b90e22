#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/real_loop.h"
#include "base/fs/files.h"
#include "kube/client/client.h"
#include "kube/config/kubeconfig.h"
#include "kube/transport/transport.h"

namespace mooring::kube {

// A loop with an API client on it, for a program that talks to a cluster without being a node. It
// follows changes to the kubeconfig and to the certificate files that the kubeconfig names.
class Session {
 public:
  // Reads the files, and sends nothing. find_kubeconfig.h says what `kubeconfig` may be. `files`
  // and `key_store` are for env().
  static absl::StatusOr<std::unique_ptr<Session>> Open(
      const std::string& kubeconfig, const base::Logger& log,
      std::shared_ptr<base::Files> files = base::RealFiles(), base::KeyStoreConfig key_store = {});
  // Must not be called on the loop.
  ~Session();

  // The cluster that the kubeconfig named when the session was opened.
  const Cluster& cluster() const { return cluster_; }
  base::RealLoop& loop() { return *loop_; }
  // Calls `start` on the loop, and keeps its work until the session ends.
  void Keep(const std::function<base::Handle()>& start);
  // Calls the API server and waits for its reply. Must not be called on the loop.
  absl::StatusOr<std::string> Call(Request request);

  // These may be used only on the loop.
  base::Env& env() { return *env_; }
  Client& client() { return *client_; }
  // Makes a second client for the same cluster, with no credential yet. It follows changes to the
  // cluster, and lasts as long as the session. `part` is its key in env().waits.
  Client& AddClient(std::string part);

 private:
  explicit Session(std::unique_ptr<base::RealLoop> loop) : loop_(std::move(loop)) {}
  void Use(const std::string& path, const Kubeconfig& config, Credential credential);

  Cluster cluster_;
  const std::unique_ptr<base::RealLoop> loop_;
  std::unique_ptr<base::Env> env_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Client> client_;
  Cluster latest_cluster_;
  std::vector<std::unique_ptr<Client>> other_clients_;
  std::vector<std::string> followed_;
  base::Handle follower_;
  base::Handle reload_;
  std::vector<base::Handle> work_;
};

}  // namespace mooring::kube
