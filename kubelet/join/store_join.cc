#include "kubelet/join/store_join.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "base/config/yaml.h"
#include "base/pki/x509.h"
#include "base/util/try.h"
#include "kube/config/kubeconfig.h"
#include "kubelet/config/join_files.h"

namespace mooring::kubelet {
namespace {

// Both files name the CA by a relative path, so that the directory can be moved.
constexpr char kBootstrapKubeconfig[] = R"(apiVersion: v1
kind: Config
clusters:
- name: cluster
  cluster:
    server: $0
    certificate-authority: $1
users:
- name: bootstrap
  user:
    token: $2
contexts:
- name: bootstrap
  context:
    cluster: cluster
    user: bootstrap
current-context: bootstrap
)";

constexpr char kConfig[] = R"(# Written by `mooring join`. `mooring run` reads it before --config.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: $0
rotateCertificates: true
serverTLSBootstrap: $1
)";

// Whether any certificate in `pem` has the key of one of the CAs, or was signed by one.
bool BelongsTo(const std::vector<base::Certificate>& cas, const std::string& pem) {
  const auto certificates = base::ParseCertificates(pem).value_or(std::vector<base::Certificate>());
  return std::ranges::any_of(certificates, [&](const base::Certificate& certificate) {
    return std::ranges::any_of(cas, [&](const base::Certificate& ca) {
      return certificate.public_key == ca.public_key || base::IsSignedBy(certificate, ca);
    });
  });
}

// Returns whether the directory has been used with this cluster, or an error if it has been used
// with another. A file that cannot be understood counts as another cluster's.
absl::StatusOr<bool> CheckEarlierJoin(base::Files& files, const std::string& root_dir,
                                      const std::vector<base::Certificate>& cas) {
  const JoinFiles join(root_dir);
  const std::string kubeconfig = base::JoinPath(root_dir, "kubeconfig");
  const std::string client = base::JoinPath(root_dir, "pki/kubelet-client-current.pem");
  bool found = false;
  std::vector<std::string> foreign;
  for (const std::string& path : {join.ca, join.bootstrap_kubeconfig, kubeconfig, client}) {
    absl::StatusOr<std::string> pem = files.Read(path);
    if (absl::IsNotFound(pem.status())) continue;
    MOORING_TRY(pem.status());
    // Client certificates may come from a CA of their own, so one decides only if it is alone.
    if (path == client && found && foreign.empty()) continue;
    found = true;
    if (path == join.bootstrap_kubeconfig || path == kubeconfig) {
      pem = std::string(
          kube::LoadKubeconfig(files, path).value_or(kube::Kubeconfig()).cluster.ca_pem.view());
    }
    if (!BelongsTo(cas, *pem)) foreign.push_back(path == client ? base::DirName(path) : path);
  }
  if (foreign.empty()) return found;
  if (files.Read(join.config).ok()) foreign.push_back(join.config);
  return absl::FailedPreconditionError(absl::StrCat(
      root_dir, " is already joined to a cluster with another CA, and was left as it is; choose ",
      "another --root-dir, or leave that cluster by stopping the node and removing ",
      absl::StrJoin(foreign, " ")));
}

}  // namespace

absl::StatusOr<JoinOutcome> StoreJoin(base::Files& files, const std::string& root_dir,
                                      const JoinRequest& request,
                                      const DiscoveredCluster& cluster) {
  MOORING_ASSIGN(const std::vector<base::Certificate> cas, base::ParseCertificates(cluster.ca_pem));
  MOORING_ASSIGN(const bool joined_before, CheckEarlierJoin(files, root_dir, cas));

  const JoinFiles join(root_dir);
  const std::string ca_name = base::BaseName(join.ca);
  MOORING_TRY(files.MakeDirectories(root_dir, 0755));
  MOORING_TRY(base::ReplaceFile(files, join.ca, cluster.ca_pem, 0644));
  MOORING_TRY(
      base::ReplaceFile(files, join.bootstrap_kubeconfig,
                        absl::Substitute(kBootstrapKubeconfig, base::QuoteYaml(request.server),
                                         ca_name, base::QuoteYaml(request.token)),
                        0600));
  // An operator may have edited the configuration of an earlier join.
  MOORING_ASSIGN(const base::FileKind config, files.Kind(join.config));
  if (config == base::FileKind::kMissing) {
    MOORING_TRY(base::ReplaceFile(files, join.config,
                                  absl::Substitute(kConfig, ca_name, cluster.server_tls_bootstrap),
                                  0644));
  }
  return joined_before ? JoinOutcome::kRefreshed : JoinOutcome::kNew;
}

}  // namespace mooring::kubelet
