#include "kubelet/observers.h"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace mooring::kubelet {
namespace {

// From this backlog on, a pod that is deleted before the hook has heard of it is not reported.
constexpr size_t kPodBacklog = 32;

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

base::Handle ObservePods(PodSource& pods, base::HookQueue& queue,
                         const std::function<void(const Pod&, bool)>& hook) {
  // For each pod that exists, by UID: whether any event before its latest has left the queue.
  const auto delivered = std::make_shared<std::map<std::string, bool>>();
  return pods.Subscribe([&queue, &hook, delivered](const Pod& pod, bool deleted) {
    const auto [entry, first] = delivered->try_emplace(pod.uid, false);
    const bool skipped =
        deleted && !entry->second && queue.backlog() > kPodBacklog && queue.Cancel(pod.uid);
    if (!skipped) {
      const bool merged = queue.PostLatest(pod.uid, [&hook, pod, deleted] { hook(pod, deleted); });
      if (!first && !merged) entry->second = true;
    }
    if (deleted) delivered->erase(entry);
  });
}

}  // namespace mooring::kubelet
