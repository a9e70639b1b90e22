#include "kubelet/observers.h"

#include <optional>
#include <string>
#include <utility>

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

}  // namespace

std::vector<base::Handle> Observers::Subscribe(Member& member, PodSource& pods) {
  std::vector<base::Handle> handles;
  if (hooks_.on_node) handles.push_back(FollowNode(member.informer()));
  if (hooks_.on_pod) handles.push_back(FollowPods(pods));
  if (hooks_.on_certificate) {
    handles.push_back(FollowCertificate(CertificateKind::kClient, member.client_keeper()));
    if (certmgr::Keeper* serving = member.serving_keeper()) {
      handles.push_back(FollowCertificate(CertificateKind::kServing, *serving));
    }
  }
  return handles;
}

base::Handle Observers::FollowNode(kube::NodeInformer& informer) {
  return informer.Subscribe([this, &informer] {
    std::optional<Node> node;
    if (informer.node() != nullptr) node = ToPublic(*informer.node());
    node_thread_.PostLatest("node", [&hook = hooks_.on_node, node = std::move(node)] {
      hook(node ? &*node : nullptr);
    });
  });
}

base::Handle Observers::FollowCertificate(CertificateKind kind, certmgr::Keeper& keeper) {
  auto last_chain = std::make_shared<std::string>();
  return keeper.slot().Subscribe([this, kind, &keeper, last_chain] {
    std::optional<CertificateInfo> info = keeper.slot().info();
    if (!info || std::exchange(*last_chain, info->chain_pem) == info->chain_pem) return;
    certificate_thread_.PostLatest(
        kind == CertificateKind::kClient ? "client" : "serving",
        [&hook = hooks_.on_certificate, kind, info = *std::move(info)] { hook(kind, info); });
  });
}

base::Handle Observers::FollowPods(PodSource& pods) {
  return pods.Subscribe([this](const Pod& pod, bool deleted) {
    pod_thread_.PostLatest(pod.uid, [&hook = hooks_.on_pod, pod, deleted] { hook(pod, deleted); });
  });
}

}  // namespace mooring::kubelet
