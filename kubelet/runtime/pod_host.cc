#include "kubelet/runtime/pod_host.h"

#include <functional>
#include <memory>

#include "base/fs/files.h"
#include "kubelet/pods/record_store.h"

namespace mooring::kubelet {
namespace {

constexpr char kPodsFolder[] = "pods";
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
      node_name_(options.node_name),
      directory_(options.root_dir + "/mooring"),
      persist_(options.persist_pods),
      persist_secrets_(options.persist_pod_secrets) {
  const auto discard = [this](const char* folder) {
    discarding_.push_back(RecordStore::Discard(this->env, base::JoinPath(directory_, folder)));
  };
  if (!persist_ || !persist_secrets_) discard(inputs::InputCache::kSecretsFolder);
  if (persist_) {
    manager();
    inputs();
  } else {
    discard(kPodsFolder);
    discard(inputs::InputCache::kPlainFolder);
  }
}

PodManager& PodHost::manager() {
  if (manager_) return *manager_;
  manager_ = std::make_unique<PodManager>(
      PodManager::Wiring{.env = env,
                         .client = client,
                         .node = node,
                         .source = source,
                         .node_name = node_name_,
                         .directory = base::JoinPath(directory_, kPodsFolder),
                         .persist = persist_});
  return *manager_;
}

PodInputs& PodHost::inputs() {
  if (inputs_) return *inputs_;
  inputs_ =
      std::make_unique<PodInputs>(inputs::InputCache::Wiring{.env = env,
                                                             .client = client,
                                                             .node = node,
                                                             .directory = directory_,
                                                             .persist = persist_,
                                                             .persist_secrets = persist_secrets_},
                                  source);
  return *inputs_;
}

void PodHost::ConnectHooks(const Hooks& hooks, base::HookRunner& runner) {
  if (!hooks.on_pod && !hooks.on_pods_listed) return;
  base::HookQueue& queue = runner.AddQueue(hooks.on_pod ? "on_pod" : "on_pods_listed");
  if (hooks.on_pod) observers.push_back(ObservePods(manager(), queue, hooks.on_pod));
  if (!hooks.on_pods_listed) return;
  observers.push_back(manager().SubscribeListed(
      [&queue, &hook = hooks.on_pods_listed](const std::vector<Pod>& pods, PodListSource from) {
        queue.Post([&hook, pods, from] { hook(pods, from); });
      }));
}

}  // namespace mooring::kubelet
