#include "e2e/sim/world.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/strings/substitute.h"
#include "absl/time/time.h"
#include "base/pki/testing/seeded_keys.h"
#include "certmgr/store/pair_store.h"
#include "kubelet/config/complete.h"

namespace mooring::sim {
namespace {

constexpr char kBootstrapKubeconfig[] = R"(current-context: sim
contexts: [{name: sim, context: {cluster: sim, user: sim}}]
clusters: [{name: sim, cluster: {server: "https://api.test", certificate-authority: ca.crt}}]
users: [{name: sim, user: {token: $0}}]
)";

}  // namespace

World::World(uint64_t seed, bool trace)
    : loop(seed),
      options(kubelet::Complete({.node_name = kNodeName,
                                 .kubeconfig = "/etc/kubernetes/kubelet.conf",
                                 .bootstrap_kubeconfig = "/etc/kubernetes/bootstrap.conf",
                                 .server_tls_bootstrap = true,
                                 .key_store = "file"})
                  .value()),
      trace_(trace),
      keys_(std::make_shared<SeededKeys>(absl::StrCat(seed))) {
  loop.set_offload_time(kOffloadTime);
  ReplaceCa();
  PutHostFiles(*disk);
  disk->Put(options.bootstrap_kubeconfig, absl::Substitute(kBootstrapKubeconfig, kToken));
  SetAddress("192.0.2.10");
}

World::~World() = default;

void World::Trace(const std::string& text) const {
  if (trace_)
    absl::FPrintF(stderr, "%10.3f %s\n", absl::ToDoubleSeconds(loop.Mono().since_origin), text);
}

void World::Start() {
  if (member_) return;
  disk->Resume();
  ++network.process;
  Trace("START");
  const LogSink sink = [this](const LogRecord& record) { Trace(record.text); };
  env_ =
      std::make_unique<base::Env>(loop, disk, keys_, base::Logger(trace_ ? sink : nullptr, 2),
                                  base::KeyStoreConfig{options.key_store, token, options.cert_dir});
  config_ = kubelet::ParseNodeConfig(options).value();
  member_ = std::make_unique<kubelet::Member>(kubelet::Member::Wiring{
      .env = *env_, .transport = network, .host = host, .config = config_, .port = port});
  member_->presence().CsiDriversKnown();
  const certmgr::CertificateSlot& slot = member_->serving_keeper()->slot();
  port_subscription_ = slot.Subscribe(
      [this, &slot] { port_certificate_ = slot.usable() ? slot.signing_pair() : nullptr; });
}

void World::Crash() {
  Trace("CRASH");
  member_.reset();
  port_certificate_ = nullptr;
  env_.reset();
}

void World::SetAddress(const std::string& ip) {
  address_ = ip;
  host->SetAddresses({ip});
  if (options.external_cloud_provider) controllers.SetCloudAddress(ip);
}

void World::ReplaceCa() {
  network.client_ca = controllers.ReplaceCa();
  disk->Put(kCaFile, base::ToPem({controllers.ca()}));
}

std::vector<Wait> World::Waits() const { return env_ ? env_->waits.List() : std::vector<Wait>(); }

bool World::Waiting(absl::string_view reason) const {
  return std::ranges::count(Waits(), reason, &Wait::reason) > 0;
}

std::string World::HandshakeFailure() const {
  if (!port_certificate_) return "the port presents no certificate";
  // Signing is slow, so it is tried only where it would fail, which is how the node finds out.
  const base::Signer& key = *port_certificate_->key;
  if (key.reference() != nullptr && !token->Load(key.reference()->reference).ok() &&
      !key.Sign(base::kEcdsaP256Sha256, "handshake").ok()) {
    return "its key cannot sign";
  }
  const base::Certificate& leaf = port_certificate_->leaf();
  if (!network.Trusts(leaf)) return "its certificate is out of date or from an earlier CA";
  return leaf.names.ip_addresses == std::vector{address_} ? ""
                                                          : "its certificate has other addresses";
}

std::vector<std::string> World::VisibleFailures() const {
  const std::optional<api::Node> stored = node();
  if (!member_) return {"the agent is not running"};
  std::vector<std::string> failures;
  const auto check = [&failures](bool holds, const char* otherwise) {
    if (!holds) failures.emplace_back(otherwise);
  };
  const api::NodeCondition* ready = stored ? kube::FindCondition(*stored, "Ready") : nullptr;
  check(ready != nullptr && ready->status() == "True", "there is no Node that is Ready");
  check(stored && stored->status().daemon_endpoints().kubelet_endpoint().port() == port,
        "the Node does not have the port");

  const auto heartbeat = controllers.last_heartbeat();
  const auto lease = server.Find<api::AnyObject>(kube::kLeases, kNodeName);
  check(lease && heartbeat && loop.Mono() - *heartbeat <= absl::Seconds(12),
        "a heartbeat is missing");
  if (lease && stored) {
    const auto& owners = lease->metadata().owner_references();
    check(owners.size() == 1 && owners[0].uid() == stored->metadata().uid(),
          "the Lease has another owner");
  }

  const auto client = member_->client_keeper().slot().pair();
  check(client && network.Trusts(client->leaf()), "there is no valid client certificate");
  if (const std::string why = HandshakeFailure(); !why.empty())
    failures.push_back("the secure port fails: " + why);
  return failures;
}

std::vector<std::string> World::Failures() const {
  std::vector<std::string> failures = VisibleFailures();
  const bool has_kubeconfig = absl::StrContains(
      disk->contents().Read(options.kubeconfig).value_or(""), CurrentFile(certmgr::kClientPrefix));
  if (member_->client_keeper().slot().pair() && !(has_kubeconfig && Loads(certmgr::kClientPrefix)))
    failures.emplace_back("its client credential is not on the disk");
  if (port_certificate_ && !Loads(certmgr::kServingPrefix))
    failures.emplace_back("its serving certificate is not on the disk");
  // The text names the node's version, so a copy that lags but moves is a new failure each time.
  const std::optional<api::Node> stored = node();
  const api::Node* copy = member_->informer().node();
  const std::string seen = copy == nullptr ? "" : copy->metadata().resource_version();
  if (seen != (stored ? stored->metadata().resource_version() : ""))
    failures.push_back("its watch is stuck at version " + seen);
  return failures;
}

std::string World::FirstFailure() const {
  const std::vector<std::string> failures = VisibleFailures();
  return failures.empty() ? "" : failures.front();
}

std::string World::Heal(absl::Duration limit) {
  const base::MonoTime end = loop.Mono() + limit;
  while (true) {
    std::string left = FirstFailure();
    for (const Wait& wait : Waits())
      absl::StrAppend(&left, " [", wait.reason, ": ", wait.message, "]");
    if (left.empty() || loop.Mono() >= end) return left;
    loop.RunFor(std::min(end - loop.Mono(), absl::Milliseconds(500)));
  }
}

std::string World::CurrentFile(absl::string_view prefix) const {
  return absl::StrCat(options.cert_dir, "/", prefix, "-current.pem");
}

bool World::Loads(absl::string_view prefix) const {
  const std::string pem = disk->contents().Read(CurrentFile(prefix)).value_or("");
  std::string& good = loaded_[std::string(prefix)];
  if (pem != good && base::LoadKeyPair(pem, pem).ok()) good = pem;
  return !pem.empty() && pem == good;
}

}  // namespace mooring::sim
