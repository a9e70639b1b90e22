#include "e2e/sim/controllers.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/pki/testing/seeded_keys.h"
#include "kube/informer/node_informer.h"
#include "proto/lease.pb.h"

namespace mooring::sim {
namespace {

constexpr absl::Duration kGracePeriod = absl::Seconds(50);

}  // namespace

Controllers::Controllers(SimLoop& loop, ModelServer& server)
    : loop_(loop),
      server_(server),
      subscription_(
          server.Subscribe([this](const ModelServer::Change& change) { OnChange(change); })) {
  Tick();
}

std::string Controllers::ReplaceCa() {
  const std::string name = absl::StrCat("ca-", ++ca_count_);
  ca_key_ = sim::KeyFromSeed(name);
  const base::CertificateSpec spec{.names = {.common_name = name},
                                   .public_key = ca_key_->public_key(),
                                   .not_before = loop_.TrueNow() - absl::Minutes(5),
                                   .not_after = loop_.TrueNow() + absl::Hours(24 * 3650),
                                   .is_ca = true};
  ca_ = base::ParseCertificates(base::SignCertificate(spec, *ca_key_, nullptr).value())
            .value()
            .front();
  return name;
}

std::string Controllers::Issue(const base::Names& names, const std::string& public_key) const {
  const bool serving = !names.ip_addresses.empty();
  return base::SignCertificate({.names = names,
                                .public_key = public_key,
                                .not_before = loop_.TrueNow() - absl::Minutes(5),
                                .not_after = loop_.TrueNow() + lifetime,
                                .client_auth = !serving,
                                .server_auth = serving},
                               *ca_key_, &ca_)
      .value();
}

void Controllers::SetCloudAddress(const std::string& ip) {
  cloud_address_ = ip;
  if (!uninitialised_) WriteAddresses();
}

void Controllers::NoteRestore() {
  unanswered_ = server_.Names(kube::kCsrs);
  const auto node = server_.Find<api::Node>(kube::kNodes, kNodeName);
  uninitialised_ = node && kube::HasTaint(*node, kube::kCloudProviderTaint);
  node_deleted_ = true;
  if (!cloud_address_.empty()) SetCloudAddress(cloud_address_);
}

void Controllers::OnChange(const ModelServer::Change& change) {
  if (change.kind == kube::kCsrs.kind && change.before.empty()) unanswered_.push_back(change.name);
  if (change.kind == kube::kLeases.kind && !change.user.empty()) {
    last_heartbeat_ = loop_.Mono();
    marked_unknown_ = false;
  }
  if (change.kind != kube::kNodes.kind) return;
  uninitialised_ =
      kube::HasTaint(ModelServer::Parse<api::Node>(change.after), kube::kCloudProviderTaint);
  if (change.after.empty()) node_deleted_ = true;
}

void Controllers::Tick() {
  tick_ = loop_.After(loop_.Between(absl::Milliseconds(500), absl::Seconds(1)), [this] { Tick(); });
  if (approver != Approver::kAbsent) {
    for (const std::string& name : std::exchange(unanswered_, {})) {
      server_.Edit<api::Csr>(kube::kCsrs, name, [this](api::Csr& csr) { Answer(csr); });
    }
  }
  if (uninitialised_ && cloud_running) {
    server_.Edit<api::Node>(kube::kNodes, kNodeName, [](api::Node& node) {
      auto& taints = *node.mutable_spec()->mutable_taints();
      taints.erase(std::ranges::find(taints, kube::kCloudProviderTaint, &api::Taint::key));
    });
    addresses_ = loop_.After(loop_.Between({}, absl::Seconds(1)), [this] { WriteAddresses(); });
  }
  if (!stripped_label.empty()) {
    const auto node = server_.Find<api::Node>(kube::kNodes, kNodeName);
    if (node && node->metadata().labels().contains(stripped_label)) {
      server_.Edit<api::Node>(kube::kNodes, kNodeName, [this](api::Node& node) {
        node.mutable_metadata()->mutable_labels()->erase(stripped_label);
      });
    }
  }
  if (twin_running && loop_.Mono() >= next_twin_write_) WriteAsTwin();
  if (node_deleted_) {
    node_deleted_ = false;
    const auto node = server_.Find<api::Node>(kube::kNodes, kNodeName);
    for (const kube::Resource& resource : {kube::kLeases, kube::kCsiNodes}) {
      const auto object = server_.Find<api::AnyObject>(resource, kNodeName);
      if (!object || object->metadata().owner_references().empty()) continue;
      if (!node || object->metadata().owner_references(0).uid() != node->metadata().uid())
        server_.Erase(resource, kNodeName);
    }
  }
  if (last_heartbeat_ && loop_.Mono() - *last_heartbeat_ > kGracePeriod && !marked_unknown_) {
    marked_unknown_ = true;
    server_.Edit<api::Node>(kube::kNodes, kNodeName, [](api::Node& node) {
      for (api::NodeCondition& condition : *node.mutable_status()->mutable_conditions()) {
        if (condition.type() == "Ready") condition.set_status("Unknown");
      }
    });
  }
}

void Controllers::Answer(api::Csr& csr) const {
  if (!csr.status().conditions().empty()) return;
  api::CsrCondition& condition = *csr.mutable_status()->add_conditions();
  condition.set_type(approver == Approver::kDenying ? "Denied" : "Approved");
  condition.set_status("True");
  if (approver == Approver::kDenying) return;
  const base::CertificateRequest request =
      base::ParseCertificateRequest(csr.spec().request()).value();
  csr.mutable_status()->set_certificate(
      approver == Approver::kGarbling ? "garbage" : Issue(request.names, request.public_key));
}

void Controllers::WriteAsTwin() {
  next_twin_write_ = loop_.Mono() + absl::Seconds(10);
  server_.Edit<api::Lease>(kube::kLeases, kNodeName, [this](api::Lease& lease) {
    lease.mutable_spec()->mutable_renew_time()->set_seconds(absl::ToUnixSeconds(loop_.TrueNow()));
  });
  server_.Edit<api::Node>(kube::kNodes, kNodeName, [](api::Node& node) {
    node.mutable_status()->mutable_node_info()->set_boot_id("twin");
  });
}

void Controllers::WriteAddresses() {
  server_.Edit<api::Node>(kube::kNodes, kNodeName, [this](api::Node& node) {
    node.mutable_status()->clear_addresses();
    api::NodeAddress& address = *node.mutable_status()->add_addresses();
    address.set_type("InternalIP");
    address.set_address(cloud_address_);
  });
}

}  // namespace mooring::sim
