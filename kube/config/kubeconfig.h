#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/fs/files.h"
#include "base/pki/x509.h"
#include "base/util/heap_optional.h"
#include "base/util/shared_string.h"

namespace mooring::kube {

// Where the API server is, and how to verify it.
struct Cluster {
  std::vector<std::string> servers;  // https URLs, tried in turn.
  std::string ca_file;               // Absolute. The client follows changes to it.
  base::SharedString ca_pem;    // Inline, or the file as first read. Empty: the system's roots.
  std::string tls_server_name;  // Replaces the URL's host when the certificate is checked.
  std::string proxy_url;        // Empty: HTTPS_PROXY and NO_PROXY decide.
  bool insecure_skip_tls_verify = false;
  bool disable_compression = false;  // Only passed on to an exec plugin.
  // The extension named client.authentication.k8s.io/exec, as JSON, or "". An exec plugin receives
  // it as spec.cluster.config.
  std::string exec_config;
  bool operator==(const Cluster&) const = default;
};

// A program that prints a credential. The fields are those of a kubeconfig's `exec`.
struct ExecPlugin {
  std::string api_version;
  std::string command;
  std::vector<std::string> args;
  std::vector<std::pair<std::string, std::string>> env;
  std::string install_hint;
  bool provide_cluster_info = false;
  bool operator==(const ExecPlugin&) const = default;
};

// A kubeconfig's user, as written. Paths are absolute and not yet read.
struct User {
  std::string certificate_file;
  std::string key_file;
  std::string certificate_pem;
  std::string key_pem;
  std::string token;
  std::string token_file;
  base::HeapOptional<ExecPlugin> exec;
  // The request headers for `username` and `password`, and for impersonation (`as`).
  std::vector<std::pair<std::string, std::string>> headers;
  bool operator==(const User&) const = default;
};

// The current context of a kubeconfig file.
struct Kubeconfig {
  Cluster cluster;
  User user;
  bool operator==(const Kubeconfig&) const = default;
};

// Reads the file and its CA file, but not the user's files. Blocks. NotFound means that `path`
// itself is missing. Every error names the file and field, and none quotes a secret.
absl::StatusOr<Kubeconfig> LoadKubeconfig(base::Files& files, const std::string& path);

// A pod's service account, from the environment and the mounted files. Blocks.
absl::StatusOr<Kubeconfig> InClusterKubeconfig(base::Files& files);

// Finds a client command's kubeconfig. It is the file `path` if that is not empty, else the files
// in $KUBECONFIG, else the pod's service account. As in client-go, files in $KUBECONFIG may be
// missing, and the first file to define a name or the current context wins. Blocks.
absl::StatusOr<Kubeconfig> LoadClientKubeconfig(base::Files& files, const std::string& path);
// The kubeconfig files that LoadClientKubeconfig looks at, for a caller that follows their changes.
std::vector<std::string> ClientKubeconfigPaths(const std::string& path);

// The kubeconfig that a bootstrap writes: this cluster, with certificate and key in `pair_path`.
std::string FormatKubeconfig(const Cluster& cluster, const std::string& pair_path);

// How a client proves who it is. The client re-reads `token_file` and runs `exec` when needed.
struct Credential {
  std::shared_ptr<const base::KeyPair> pair;
  std::string token;
  std::string token_file;
  base::HeapOptional<ExecPlugin> exec;
  std::vector<std::pair<std::string, std::string>> headers;  // Sent with every request.
};

// Reads the user's certificate and key, if it has them. Blocks. Does not look at dates.
absl::StatusOr<Credential> LoadCredential(base::Files& files, const User& user);

}  // namespace mooring::kube
