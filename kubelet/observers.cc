#include "kubelet/observers.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/match.h"

namespace mooring::kubelet {
namespace {

Node ToPublic(const api::Node& node) {
  const api::ObjectMeta& meta = node.metadata();
  const api::NodeSpec& spec = node.spec();
  Node result{.name = meta.name(),
              .uid = meta.uid(),
              .labels = {meta.labels().begin(), meta.labels().end()},
              .annotations = {meta.annotations().begin(), meta.annotations().end()},
              .provider_id = spec.provider_id(),
              .pod_cidrs = {spec.pod_cidrs().begin(), spec.pod_cidrs().end()},
              .unschedulable = spec.unschedulable()};
  for (const api::Taint& taint : spec.taints()) {
    result.taints.push_back({taint.key(), taint.value(), taint.effect()});
  }
  for (const api::NodeAddress& address : node.status().addresses()) {
    result.addresses.push_back({address.type(), address.address()});
  }
  for (const api::NodeCondition& condition : node.status().conditions()) {
    result.conditions.push_back(
        {condition.type(), condition.status(), condition.reason(), condition.message()});
  }
  return result;
}

NodeFacts FactsOf(const api::Node& node) {
  NodeFacts facts;
  for (const auto& [name, amount] : node.status().allocatable()) {
    facts.allocatable[name] = amount.text();
  }
  // As in the kubelet, the first address is the primary one, and internal ones come first.
  for (const char* type : {"InternalIP", "ExternalIP"}) {
    for (const api::NodeAddress& address : node.status().addresses()) {
      const bool v6 = absl::StrContains(address.address(), ':');
      const bool wanted = facts.ips.empty() ||
                          (facts.ips.size() == 1 && absl::StrContains(facts.ips[0], ':') != v6);
      if (address.type() == type && wanted) facts.ips.push_back(address.address());
    }
  }
  return facts;
}

}  // namespace

base::Handle ObserveNode(kube::NodeInformer& informer, base::HookQueue& queue,
                         const std::function<void(const Node*)>& hook) {
  return informer.Subscribe([&informer, &queue, &hook] {
    std::optional<Node> node;
    if (informer.node() != nullptr) node = ToPublic(*informer.node());
    queue.PostLatest("node", [&hook, node = std::move(node)] { hook(node ? &*node : nullptr); });
  });
}

base::Handle ObserveCertificate(
    CertificateKind kind, const certmgr::CertificateSlot& slot, base::HookQueue& queue,
    const std::function<void(CertificateKind, const CertificateInfo&)>& hook) {
  return slot.Subscribe([kind, &slot, &queue, &hook, last_chain = std::make_shared<std::string>()] {
    std::optional<CertificateInfo> info = slot.info();
    if (!info || info->chain_pem == *last_chain) return;
    *last_chain = info->chain_pem;
    queue.PostLatest(kind == CertificateKind::kClient ? "client" : "serving",
                     [&hook, kind, info = *std::move(info)] { hook(kind, info); });
  });
}

base::Handle ObserveNodeFacts(kube::NodeInformer& informer, NodeFactsSource& source) {
  return informer.Subscribe([&informer, &source] {
    const std::shared_ptr<const api::Node>& node = informer.shared_node();
    if (node && !node->status().allocatable().empty())
      source.SetLazily([node] { return FactsOf(*node); });
  });
}

}  // namespace mooring::kubelet
