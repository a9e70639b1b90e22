#include "kubelet/runtime/pod_host.h"

#include <functional>
#include <memory>

namespace mooring::kubelet {
namespace {

// While the hook is further behind than this, pods that come and go are left out.
constexpr size_t kPodBacklog = 32;

base::Handle ObservePods(PodManager& pods, base::HookQueue& queue,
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

}  // namespace

PodHost::PodHost(base::Env& env, kube::Client& client, const Options& options)
    : env(env),
      client(client),
      source(env, client, options.node_name),
      manager({.env = env,
               .client = client,
               .node = node,
               .source = source,
               .node_name = options.node_name,
               .directory = options.root_dir + "/mooring/pods",
               .persist = options.persist_pods}),
      inputs({.env = env,
              .client = client,
              .node = node,
              .directory = options.root_dir + "/mooring",
              .persist = options.persist_pods,
              .persist_secrets = options.persist_pod_secrets},
             source) {}

void PodHost::ConnectHooks(const Hooks& hooks, base::HookRunner& runner) {
  if (!hooks.on_pod && !hooks.on_pods_listed) return;
  base::HookQueue& queue = runner.AddQueue(hooks.on_pod ? "on_pod" : "on_pods_listed");
  if (hooks.on_pod) observers.push_back(ObservePods(manager, queue, hooks.on_pod));
  if (!hooks.on_pods_listed) return;
  observers.push_back(manager.SubscribeListed(
      [&queue, &hook = hooks.on_pods_listed](const std::vector<Pod>& pods, PodListSource from) {
        queue.Post([&hook, pods, from] { hook(pods, from); });
      }));
}

}  // namespace mooring::kubelet
