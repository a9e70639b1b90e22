#include "kubelet/join/discovery.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/config/yaml.h"
#include "base/pki/boringssl.h"
#include "base/pki/x509.h"
#include "base/util/json.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "openssl/digest.h"
#include "openssl/hmac.h"
#include "openssl/mem.h"
#include "openssl/sha.h"

namespace mooring::kubelet {
namespace {

constexpr char kClusterInfo[] = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
constexpr char kKubeletConfig[] = "/api/v1/namespaces/kube-system/configmaps/kubelet-config";
constexpr char kNewCommand[] =
    "run `kubeadm token create --print-join-command` on a control-plane node for a new command";

// The control plane signs cluster-info, and begins to accept a token, shortly after the token is
// made. A refusal is therefore retried this many times before it is believed.
constexpr int kRefusalRetries = 10;
constexpr size_t kMaxErrorLength = 1000;

using Digest = std::array<uint8_t, SHA256_DIGEST_LENGTH>;

bool IsTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsInternal(status) || absl::IsResourceExhausted(status);
}

// Retries a transient failure for as long as `io` allows, and a NotFound, which here stands for any
// refusal that may pass, a few times.
absl::StatusOr<std::string> Retry(const DiscoveryIo& io,
                                  const std::function<absl::StatusOr<std::string>()>& attempt) {
  int refusals = 0;
  while (true) {
    absl::StatusOr<std::string> result = attempt();
    if (absl::IsNotFound(result.status())) {
      ++refusals;
      if (refusals > kRefusalRetries) return result;
    } else if (!IsTransient(result.status())) {
      return result;
    }
    if (!io.pause(result.status())) return result;
  }
}

// Returns the detached JWS that the cluster's bootstrap signer writes. Comparing the whole of it
// means that no algorithm named by the server is ever interpreted.
std::string ExpectedSignature(const JoinRequest& request, absl::string_view kubeconfig) {
  const std::string header = absl::WebSafeBase64Escape(
      absl::StrCat(R"({"alg":"HS256","kid":")", request.token_id(), R"("})"));
  const std::string input = absl::StrCat(header, ".", absl::WebSafeBase64Escape(kubeconfig));
  const std::string secret = request.token_secret();
  Digest mac{};
  unsigned size = 0;
  HMAC(EVP_sha256(), secret.data(), secret.size(), base::Bytes(input), input.size(), mac.data(),
       &size);
  return absl::StrCat(header, "..", absl::WebSafeBase64Escape(base::Text(mac.data(), mac.size())));
}

// Returns the kubeconfig in cluster-info, provided that the token has signed it.
absl::StatusOr<std::string> ReadSignedKubeconfig(const JoinRequest& request,
                                                 const kube::Cluster& cluster,
                                                 const DiscoveryIo& io) {
  const absl::StatusOr<std::string> reply = io.get(cluster, "", kClusterInfo);
  if (absl::IsNotFound(reply.status()) || absl::IsPermissionDenied(reply.status()) ||
      absl::IsUnauthenticated(reply.status())) {
    return absl::NotFoundError(absl::StrCat(
        request.server, " does not publish cluster-info as a kubeadm cluster does (",
        reply.status().message(),
        "); check the address, or use `mooring run --bootstrap-kubeconfig` with this cluster"));
  }
  MOORING_TRY(reply.status());
  const base::Json config_map = base::ParseJson(*reply);
  std::string kubeconfig = base::TextAt(config_map, "/data/kubeconfig");
  if (kubeconfig.empty()) {
    return absl::DataLossError(absl::StrCat(
        request.server, " sent no cluster-info with a kubeconfig; check the address and port"));
  }
  const std::string pointer = "/data/jws-kubeconfig-" + request.token_id();
  const std::string signature = base::TextAt(config_map, pointer.c_str());
  if (signature.empty()) {
    return absl::NotFoundError(
        absl::StrCat("the cluster has no signature for token ", request.token_id(),
                     ", so the token is unknown or has expired; ", kNewCommand));
  }
  const std::string expected = ExpectedSignature(request, kubeconfig);
  if (signature.size() != expected.size() ||
      CRYPTO_memcmp(signature.data(), expected.data(), expected.size()) != 0) {
    return absl::PermissionDeniedError(
        absl::StrCat("the signature on cluster-info does not match token ", request.token_id(),
                     ": either the token is mistyped, or ", request.server, " is not its cluster; ",
                     kNewCommand));
  }
  return kubeconfig;
}

// cluster-info's kubeconfig has one cluster, and no context or user.
absl::StatusOr<std::vector<base::Certificate>> ParseCas(const std::string& kubeconfig) {
  MOORING_ASSIGN(const base::Yaml root, base::Yaml::Parse(kubeconfig, "cluster-info"));
  MOORING_ASSIGN(const std::vector<base::Yaml> clusters, root["clusters"].Items());
  if (clusters.size() != 1) return root["clusters"].Error("must list exactly one cluster");
  const base::Yaml data = clusters[0]["cluster"]["certificate-authority-data"];
  MOORING_ASSIGN(const std::string encoded, data.String());
  std::string pem;
  if (!absl::Base64Unescape(encoded, &pem)) return data.Error("is not base64");
  absl::StatusOr<std::vector<base::Certificate>> cas = base::ParseCertificates(pem);
  return cas.ok() ? cas : data.Error(cas.status().message());
}

std::string PinOf(const base::Certificate& ca) {
  Digest hash{};
  SHA256(base::Bytes(ca.public_key), ca.public_key.size(), hash.data());
  return "sha256:" + absl::BytesToHexString(base::Text(hash.data(), hash.size()));
}

// kubeadm trusts the whole bundle if any CA in it is pinned. Anyone who knows the token could then
// add a CA of their own beside the real one, so here only the pinned CAs vouch for the server.
absl::StatusOr<std::string> PinnedCas(const JoinRequest& request,
                                      const std::vector<base::Certificate>& cas) {
  std::vector<base::Certificate> pinned;
  std::vector<std::string> offered;
  for (const base::Certificate& ca : cas) {
    offered.push_back(PinOf(ca));
    if (std::ranges::count(request.pins, offered.back()) > 0) pinned.push_back(ca);
  }
  if (!pinned.empty()) return base::ToPem(pinned);
  return absl::PermissionDeniedError(absl::StrCat(
      "the CA of ", request.server, " does not match --discovery-token-ca-cert-hash: either the ",
      "hash is out of date, or this server is not the cluster; ", kNewCommand,
      " (the server offers ", absl::StrJoin(offered, ", "), ")"));
}

// Returns the KubeletConfiguration that kubeadm gives the cluster's nodes, or "" if there is none.
// This is also the test of the token: a signature can outlast the token's expiry.
absl::StatusOr<std::string> ReadKubeletConfig(const JoinRequest& request,
                                              const kube::Cluster& cluster, const DiscoveryIo& io) {
  const absl::StatusOr<std::string> reply = io.get(cluster, request.token, kKubeletConfig);
  if (absl::IsUnauthenticated(reply.status())) {
    return absl::NotFoundError(
        absl::StrCat("the cluster refuses token ", request.token_id(),
                     ", which has expired or may not be used for authentication; ", kNewCommand));
  }
  if (absl::IsNotFound(reply.status()) || absl::IsPermissionDenied(reply.status())) return "";
  MOORING_TRY(reply.status());
  return base::TextAt(base::ParseJson(*reply), "/data/kubelet");
}

absl::StatusOr<DiscoveredCluster> Discover(const JoinRequest& request, const DiscoveryIo& io) {
  kube::Cluster cluster{.servers = {request.server}, .insecure_skip_tls_verify = true};
  const auto read_cluster_info = [&] { return ReadSignedKubeconfig(request, cluster, io); };
  MOORING_ASSIGN(const std::string unverified, Retry(io, read_cluster_info));
  MOORING_ASSIGN(const std::vector<base::Certificate> cas, ParseCas(unverified));

  MOORING_ASSIGN(std::string pinned, PinnedCas(request, cas));
  cluster.ca_pem = base::SharedString(std::move(pinned));
  cluster.insecure_skip_tls_verify = false;
  MOORING_ASSIGN(const std::string verified, Retry(io, read_cluster_info));
  if (verified != unverified) {
    return absl::PermissionDeniedError(
        "cluster-info was different when it was read again over a verified connection; try again");
  }

  MOORING_ASSIGN(const std::string text,
                 Retry(io, [&] { return ReadKubeletConfig(request, cluster, io); }));
  DiscoveredCluster discovered{.ca_pem = base::ToPem(cas)};
  std::vector<std::string> ignored_warnings;
  MOORING_ASSIGN(const base::Yaml config,
                 base::Yaml::Parse(text, "the cluster's kubelet-config", &ignored_warnings));
  MOORING_ASSIGN(discovered.server_tls_bootstrap, config["serverTLSBootstrap"].Bool());
  return discovered;
}

// A message may hold the server's own words, which may repeat the token.
absl::Status SafeToShow(const absl::Status& status, const JoinRequest& request) {
  const std::string text =
      absl::StrReplaceAll(status.message(), {{request.token_secret(), "[secret]"}});
  return {status.code(), base::Printable(base::Truncated(text, kMaxErrorLength))};
}

}  // namespace

absl::StatusOr<DiscoveredCluster> DiscoverCluster(const JoinRequest& request,
                                                  const DiscoveryIo& io) {
  const auto pause = [&](const absl::Status& failure) {
    return io.pause(SafeToShow(failure, request));
  };
  absl::StatusOr<DiscoveredCluster> cluster = Discover(request, {io.get, pause});
  return cluster.ok() ? cluster : SafeToShow(cluster.status(), request);
}

}  // namespace mooring::kubelet
