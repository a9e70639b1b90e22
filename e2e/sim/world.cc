#include "e2e/sim/world.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/strings/substitute.h"
#include "absl/time/time.h"
#include "base/pki/testing/seeded_keys.h"
#include "kubelet/config/complete.h"

namespace mooring::sim {
namespace {

constexpr char kBootstrapKubeconfig[] = R"(current-context: sim
contexts: [{name: sim, context: {cluster: sim, user: sim}}]
clusters: [{name: sim, cluster: {server: "https://api.test"}}]
users: [{name: sim, user: {token: $0}}]
)";

}  // namespace

World::World(uint64_t seed, bool trace)
    : loop(seed),
      options(kubelet::Complete({.node_name = kNodeName,
                                 .kubeconfig = "/etc/kubernetes/kubelet.conf",
                                 .bootstrap_kubeconfig = "/etc/kubernetes/bootstrap.conf",
                                 .server_tls_bootstrap = true})
                  .value()),
      trace_(trace),
      keys_(std::make_shared<SeededKeys>(absl::StrCat(seed))) {
  loop.set_offload_time(absl::Milliseconds(20));
  network.client_ca = controllers.ReplaceCa();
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
  env_ = std::make_unique<base::Env>(loop, disk, keys_, base::Logger(trace_ ? sink : nullptr, 2));
  member_ = std::make_unique<kubelet::Member>(
      kubelet::Member::Wiring{.env = *env_,
                              .transport = network,
                              .host = host,
                              .config = kubelet::ParseNodeConfig(options).value(),
                              .port = port});
  member_->presence().CsiDriversKnown();
}

void World::Crash() {
  Trace("CRASH");
  member_.reset();
  env_.reset();
}

void World::SetAddress(const std::string& ip) {
  address_ = ip;
  host->SetAddresses({ip});
  if (options.external_cloud_provider) controllers.SetCloudAddress(ip);
}

bool World::Waiting(absl::string_view reason) const {
  return env_ && std::ranges::count(env_->waits.List(), reason, &Wait::reason) > 0;
}

std::string World::Ailment() const {
  const std::optional<api::Node> stored = node();
  if (!member_ || !stored) return "there is no Node";
  const api::NodeCondition* ready = kube::FindCondition(*stored, "Ready");
  if (ready == nullptr || ready->status() != "True") return "the Node is not Ready";
  if (stored->status().daemon_endpoints().kubelet_endpoint().port() != port)
    return "the Node has another port";

  const auto heartbeat = controllers.last_heartbeat();
  const auto lease = server.Find<api::AnyObject>(kube::kLeases, kNodeName);
  if (!lease || !heartbeat || loop.Mono() - *heartbeat > absl::Seconds(12))
    return "a heartbeat is missing";
  const auto& owners = lease->metadata().owner_references();
  if (owners.size() != 1 || owners[0].uid() != stored->metadata().uid())
    return "the Lease has another owner";

  const auto client = member_->client_keeper().slot().pair();
  if (!client || !network.Trusts(client->leaf())) return "there is no valid client certificate";
  const auto serving = member_->serving_keeper()->slot().pair();
  if (!serving || loop.TrueNow() > serving->leaf().not_after)
    return "there is no valid serving certificate";
  if (serving->leaf().names.ip_addresses != std::vector{address_})
    return "the serving certificate has other addresses";
  return "";
}

std::string World::Heal(absl::Duration limit) {
  const base::MonoTime end = loop.Mono() + limit;
  while (true) {
    std::string left = Ailment();
    for (const Wait& wait : env_ ? env_->waits.List() : std::vector<Wait>())
      absl::StrAppend(&left, " [", wait.reason, ": ", wait.message, "]");
    if (left.empty() || loop.Mono() >= end) return left;
    loop.RunFor(std::min(end - loop.Mono(), absl::Milliseconds(500)));
  }
}

std::string World::CurrentFile(absl::string_view prefix) const {
  return absl::StrCat(options.cert_dir, "/", prefix, "-current.pem");
}

bool World::Loads(absl::string_view prefix) {
  const std::string pem = disk->contents().Read(CurrentFile(prefix)).value_or("");
  return base::LoadKeyPair(pem, pem).ok();
}

}  // namespace mooring::sim
