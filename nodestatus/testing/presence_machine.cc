#include "nodestatus/testing/presence_machine.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/pki/testing/seeded_keys.h"
#include "base/pki/x509.h"

namespace mooring::sim {
namespace {

constexpr char kUser[] = "system:node:n";

// The network is told to trust this self-signed certificate.
std::shared_ptr<const base::KeyPair> NodeCertificate(absl::Time now) {
  const auto key = KeyFromSeed(kUser);
  const std::string pem = base::SignCertificate({.names = {.common_name = kUser},
                                                 .public_key = key->public_key(),
                                                 .not_before = now - absl::Hours(1),
                                                 .not_after = now + absl::Hours(1000),
                                                 .client_auth = true},
                                                *key, nullptr)
                              .value();
  return base::LoadKeyPair(pem, key->StoredForm()).value();
}

}  // namespace

PresenceMachine::PresenceMachine(SimLoop& loop, ModelServer& server)
    : network(loop, server),
      disk(std::make_shared<SimDisk>(loop)),
      loop_(loop),
      counter_(network.Subscribe([this](const SimNetwork::Arrival& arrival) {
        if (arrival.request.method != "GET") write_targets_.push_back(arrival.request.target);
      })) {
  network.client_ca = kUser;
  PutHostFiles(*disk);
}

PresenceMachine::Process::Process(PresenceMachine& machine)
    : env(machine.loop_, machine.disk, nullptr, {}),
      client(kube::Client::Create(env, machine.network, "api-server")),
      informer(env, *client, machine.config.node_name),
      events(kube::EventRecorder::Create(env, *client, "kubelet", machine.config.node_name)),
      presence(nodestatus::Presence::Start({.env = env,
                                            .client = *client,
                                            .informer = informer,
                                            .events = *events,
                                            .config = machine.config,
                                            .host = machine.host,
                                            .port = machine.port})) {
  client->SetCluster({.servers = {"https://api.test"}});
  client->SetCredential({.pair = NodeCertificate(machine.loop_.TrueNow())});
  presence->CsiDriversKnown();
}

void PresenceMachine::Start() {
  Stop();
  process_ = std::make_unique<Process>(*this);
}

std::string PresenceMachine::Waits() const {
  std::string text;
  for (const Wait& wait : process_->env.waits.List())
    absl::StrAppend(&text, wait.reason, ": ", wait.message, "\n");
  return text;
}

int PresenceMachine::Writes(absl::string_view part) const {
  return static_cast<int>(std::ranges::count_if(write_targets_, [part](const std::string& target) {
    return absl::StrContains(target, part);
  }));
}

}  // namespace mooring::sim
