#include "e2e/fuzz/targets.h"

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "base/fs/memory_files.h"
#include "base/http/http_request.h"
#include "base/pki/testing/seeded_keys.h"
#include "base/pki/x509.h"
#include "certmgr/store/pending.h"
#include "kube/api/api.h"
#include "kube/api/quantity.h"
#include "kube/config/kubeconfig.h"
#include "kube/wire/watch_frames.h"
#include "kube/wire/wire.h"
#include "kubelet/config/flags.h"
#include "kubelet/server/routes.h"
#include "proto/node.pb.h"

namespace mooring::fuzz {
namespace {

constexpr char kConfig[] = R"(apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: ca.crt}, webhook: {cacheTTL: 1m30s}}
kubeReserved: &r {cpu: 100m, memory: 1Gi}
systemReserved: *r
reservedSystemCPUs: 0-1,3
evictionHard:
  nodefs.available: "10%"
registerWithTaints:
- {key: a, effect: NoSchedule}
)";

constexpr char kKubeconfig[] = R"(current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters:
- name: a
  cluster: {server: "https://[::1]:6443/a", proxy-url: "socks5://u:p%40@h", tls-server-name: n}
users: [{name: a, user: {token: t, exec: {apiVersion: client.authentication.k8s.io/v1, command: c}}}]
)";

void Require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

std::vector<std::string> Frames(absl::string_view input, bool json, size_t piece) {
  kube::WatchFrames frames(json);
  std::vector<std::string> all;
  for (size_t at = 0; at < input.size(); at += piece) {
    frames.Append(input.substr(at, piece));
    while (const auto frame = frames.Next().value_or(std::nullopt)) all.push_back(*frame);
  }
  return all;
}

bool WatchFrames(absl::string_view input) {
  bool taken = false;
  for (const bool json : {false, true}) {
    const std::vector<std::string> frames = Frames(input, json, input.size());
    Require(frames == Frames(input, json, 3), "frames do not depend on where the stream is cut");
    for (const std::string& frame : frames)
      taken = kube::DecodeWatchEvent(frame, json).ok() || taken;
  }
  return taken;
}

bool Envelope(absl::string_view input) {
  Require(!kube::ErrorFromReply(500, input).ok(), "an error stays one");
  for (const bool json : {false, true}) kube::DecodeListPage(input, json).IgnoreError();
  api::Node node;
  return kube::Decode(input, node).ok();
}

bool Config(absl::string_view input) {
  base::MemoryFiles files;
  return files.Put("/config", input).ok() && kubelet::ReadOptions(files, {"--config=/config"}).ok();
}

bool Kubeconfig(absl::string_view input) {
  base::MemoryFiles files;
  files.Put("/theirs", input).IgnoreError();
  const auto config = kube::LoadKubeconfig(files, "/theirs");
  if (!config.ok()) return false;
  kube::LoadCredential(files, config->user).IgnoreError();
  files.Put("/ours", kube::FormatKubeconfig(config->cluster, "/pair.pem")).IgnoreError();
  const auto written = kube::LoadKubeconfig(files, "/ours");
  Require(written.ok() && written->cluster == config->cluster,
          "a bootstrap keeps the cluster as it is");
  return true;
}

bool Quantity(absl::string_view input) {
  const auto amount = kube::Quantity::Parse(input);
  Require(!amount.ok() || kube::Quantity::Parse(amount->ToString()) == amount,
          "the canonical form means the same");
  return amount.ok();
}

bool StoredPem(absl::string_view input) {
  base::ParseCertificateRequest(input).IgnoreError();
  if (const auto pending = certmgr::ParsePending(input); pending.ok()) {
    Require(certmgr::ParsePending(certmgr::FormatPending(*pending)).ok(),
            "a pending key can be stored again");
  }
  return base::LoadKeyPair(input, input).ok();
}

bool Route(absl::string_view input) {
  base::RequestParser parser;
  std::string bytes(input);
  const base::RequestParser::Result& result = parser.Consume(bytes);
  if (!result.done || result.refusal != 0) return false;
  Require(!absl::StrContains(result.request.path + "/", "/../"), "no dot segment gets through");
  const kubelet::Route route =
      kubelet::ParseRoute(result.request.method, result.request.path, {"/own"});
  Require(route.endpoint == kubelet::Endpoint::kNone || !route.subresources.empty(),
          "every route needs a permission");
  return true;
}

std::string SamplePem() {
  const auto key = sim::KeyFromSeed("fuzz");
  const base::Names names{
      .common_name = "a", .organizations = {"o"}, .dns_names = {"a"}, .ip_addresses = {"::1"}};
  return base::SignCertificate(
             {.names = names, .public_key = key->public_key(), .server_auth = true}, *key, nullptr)
             .value() +
         base::MakeCertificateRequest(names, *key).value() +
         certmgr::FormatPending({key, 2, certmgr::Refusal{.csr = "a", .message = "no"}});
}

}  // namespace

std::vector<Target> Targets() {
  api::Node node;
  node.mutable_metadata()->set_resource_version("1");
  node.mutable_status()->add_addresses()->set_type("InternalIP");
  const std::string body = kube::Encode(kube::kNodes, node);
  api::WatchEvent event;
  event.set_type("ADDED");
  event.mutable_object()->set_raw(body);
  const std::string frame =
      std::string(3, '\0') + static_cast<char>(event.ByteSizeLong()) + event.SerializeAsString();
  return {
      {"watch",
       frame + "\n"
               R"({"type":"ERROR","object":{"code":410,"metadata":{"resourceVersion":"2"}}})"
               "\n",
       WatchFrames},
      {"envelope", body, Envelope},
      {"config", kConfig, Config},
      {"kubeconfig", kKubeconfig, Kubeconfig},
      {"quantity", "1.5Gi", Quantity},
      {"pem", SamplePem(), StoredPem},
      {"route", "POST /exec/a/b%20/c?x=%41&y HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nz",
       Route},
  };
}

}  // namespace mooring::fuzz
