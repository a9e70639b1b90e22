#include "e2e/sim/invariants.h"

#include <algorithm>
#include <set>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "certmgr/store/pair_store.h"

namespace mooring::sim {
namespace {

constexpr size_t kMaxRequestsPerMinute = 400;

// All of a Node that is not the node's to change.
std::string ForeignPart(const api::Node& node, bool with_addresses) {
  std::set<std::string> parts = {node.spec().SerializeAsString()};
  const auto add = [&parts](const char* field, const std::string& key, const std::string& value) {
    if (absl::StartsWith(key, kForeign)) parts.insert(absl::StrCat(field, key, value));
  };
  for (const auto& [key, value] : node.metadata().labels()) add("label", key, value);
  for (const auto& [key, value] : node.metadata().annotations()) add("annotation", key, value);
  for (const auto& [key, value] : node.status().capacity()) add("capacity", key, value.text());
  for (const api::NodeCondition& condition : node.status().conditions())
    add("condition", condition.type(), condition.SerializeAsString());
  for (const api::NodeAddress& address : node.status().addresses()) {
    if (with_addresses) parts.insert(address.SerializeAsString());
  }
  return absl::StrJoin(parts, "\n");
}

}  // namespace

Invariants::Invariants(World& world)
    : world_(world),
      requests_(world.network.Subscribe(
          [this](const SimNetwork::Arrival& arrival) { OnRequest(arrival); })),
      changes_(world.server.Subscribe([this](const ModelServer::Change& change) {
        if (change.kind == kube::kNodes.kind) OnNode(change);
        if (change.kind == kube::kCsrs.kind) OnCsr(change);
      })) {}

void Invariants::Violate(const std::string& what) {
  world_.Trace("VIOLATION " + what);
  violations_.push_back(absl::StrFormat(
      "at %.3f s, %s", absl::ToDoubleSeconds(world_.loop.Mono().since_origin), what));
}

void Invariants::OnRequest(const SimNetwork::Arrival& arrival) {
  const base::MonoTime now = world_.loop.Mono();
  const std::string line =
      absl::StrCat(arrival.request.method, " ", arrival.request.target, " ", arrival.status);
  world_.Trace("    " + line);
  digest_ = std::hash<std::string>()(
      absl::StrCat(digest_, line, absl::ToInt64Microseconds(now.since_origin)));

  recent_requests_.push_back(now);
  while (now - recent_requests_.front() > absl::Minutes(1)) recent_requests_.pop_front();
  if (recent_requests_.size() > kMaxRequestsPerMinute) {
    Violate(absl::StrCat("over ", kMaxRequestsPerMinute, " requests in a minute"));
    recent_requests_.clear();
  }
  if (arrival.status == 422) Violate("an invalid write: " + arrival.request.body);
  if (arrival.status / 100 == 2 && (absl::EndsWith(arrival.request.target, "/status") ||
                                    arrival.request.target == kube::kNodes.path)) {
    reported_process_ = std::max(reported_process_, arrival.process);
  }
}

void Invariants::OnNode(const ModelServer::Change& change) {
  const auto before = ModelServer::Parse<api::Node>(change.before);
  const auto after = ModelServer::Parse<api::Node>(change.after);
  tainted_ = kube::HasTaint(after, kube::kCloudProviderTaint);
  if (change.before.empty()) return;
  if (!kube::HasTaint(before, kube::kCloudProviderTaint))
    last_untainted_process_ = world_.network.process;
  // A node may supply the first addresses, which the cloud provider then replaces.
  const bool cloud = world_.options.external_cloud_provider && !before.status().addresses().empty();
  if (!change.user.empty() && ForeignPart(before, cloud) != ForeignPart(after, cloud))
    Violate("the node changed a field that is not its own");
}

void Invariants::OnCsr(const ModelServer::Change& change) {
  const base::MonoTime now = world_.loop.Mono();
  if (!change.before.empty()) {
    const auto csr = ModelServer::Parse<api::Csr>(change.before);
    if (!change.after.empty())
      spent_keys_.insert(base::ParseCertificateRequest(csr.spec().request()).value().public_key);
    pending_.erase(change.name);
    return;
  }
  const api::CsrSpec spec = ModelServer::Parse<api::Csr>(change.after).spec();
  const Filed filed{spec.signer_name(), base::ParseCertificateRequest(spec.request()).value()};
  const bool misled = last_untainted_process_ == world_.network.process && now < news_late_until_;
  if (tainted_ && !misled && filed.signer == "kubernetes.io/kubelet-serving")
    Violate("a serving CSR under the cloud provider's taint");
  for (const auto& [name, earlier] : pending_) {
    // One whose key has had an answer, under other addresses, is no longer awaited.
    if (earlier.signer == filed.signer && earlier.request.names == filed.request.names &&
        !spent_keys_.contains(earlier.request.public_key)) {
      Violate(absl::StrCat("CSR ", change.name, " was filed while ", name, " is pending"));
    }
  }
  if (now >= keys_unsafe_until_) pending_[change.name] = filed;
}

void Invariants::ExcuseLostKeys() {
  pending_.clear();
  keys_unsafe_until_ = world_.loop.Mono() + kExcuseTime;
}

void Invariants::NoteRestore() {
  tainted_ = kube::HasTaint(world_.node().value_or(api::Node()), kube::kCloudProviderTaint);
}

void Invariants::CheckSettled() {
  if (reported_process_ != world_.network.process)
    Violate("the process has not reported since it started");
  for (const absl::string_view prefix : {certmgr::kClientPrefix, certmgr::kServingPrefix}) {
    if (!world_.Loads(prefix))
      Violate(absl::StrCat("a healthy node has no stored ", prefix, " pair"));
    stored_.emplace(prefix);
  }
}

void Invariants::CheckDisk() {
  for (const std::string& prefix : stored_) {
    if (!world_.Loads(prefix)) Violate(absl::StrCat("the ", prefix, " pair no longer loads"));
  }
}

}  // namespace mooring::sim
