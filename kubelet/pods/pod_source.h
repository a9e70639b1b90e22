#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "base/thread/hook_runner.h"
#include "kube/client/client.h"
#include "kube/informer/informer.h"
#include "mooring/pod.h"
#include "mooring/pod_services.h"

namespace mooring::kubelet {

struct PodList {
  std::shared_ptr<const std::string> json;  // A v1 PodList. Readers of the same list share it.
  bool stale = false;                       // The watch is failing, so the list may be out of date.
};

// The pods that are bound to this node. The watch starts on first use. Used on the loop.
class PodSource {
 public:
  using ListHook = std::function<absl::StatusOr<std::vector<std::string>>()>;
  using Listed = std::function<void(absl::StatusOr<PodList>)>;

  PodSource(base::Env& env, kube::Client& client, std::string node_name);
  PodSource(const PodSource&) = delete;
  PodSource& operator=(const PodSource&) = delete;

  // Makes List call the embedder's hook instead of using the watch. The hook and the loop must
  // outlive the queue.
  void ListThrough(const ListHook& hook, base::HookQueue& queue);

  // Answers within five seconds, or a little more on a slow link. If the pods are not known by
  // then, the answer is an error and not an empty list.
  base::Handle List(Listed done);
  // Calls `changed` at once for the pods that are already known, and then for each change.
  base::Handle Subscribe(std::function<void(const Pod&, bool deleted)> changed);
  // Calls `listed` after each complete list, and at once if there has been one. Subscribers have
  // heard of every pod by then.
  base::Handle SubscribeListed(std::function<void(PodListSource)> listed);
  void StartWatch();

  // Returns the pod that has the namespace, name and UID of `id`, which is valid until the next
  // change. NotFound means that no pod has the name, and Aborted that another pod has. Before the
  // first live list, the error is Unavailable instead. It does not start the watch.
  absl::StatusOr<const Pod*> Find(const Pod& id) const;
  // The pods that are known, by NAMESPACE/NAME.
  const std::map<std::string, Pod>& pods() const { return pods_; }
  // Where the latest complete list came from, if there has been one.
  std::optional<PodListSource> listed() const { return listed_; }

  // Delays the watch until Restore. Call it before any other use.
  void AwaitRestore() { restoring_ = true; }
  // Takes the pods that were saved before a restart, and starts the watch. Subscribers get them if
  // no live list completes within three seconds, and as a cached list if they are `complete`. Those
  // that the live list lacks are reported as deleted in either case.
  void Restore(std::vector<Pod> saved, bool complete);

 private:
  // Each answer carries the number of the latest List call that it is recent enough for.
  using Answers = base::Signal<uint64_t, const absl::StatusOr<PodList>&>;

  void OfferSavedPods(bool complete);
  void OnListed();
  void OnChanged(const std::string& key, const kube::JsonObject& object);
  void OnDeleted(const std::string& key, const kube::JsonObject* last);
  void AnswerFromHook();
  void AnswerFromWatch();

  base::Env& env_;
  kube::Client& client_;
  const std::string node_name_;
  const ListHook* list_hook_ = nullptr;
  base::HookQueue* list_queue_ = nullptr;

  std::map<std::string, Pod> pods_;            // By namespace and name.
  std::weak_ptr<const std::string> rendered_;  // The list of `pods_`, while a reader holds it.
  std::optional<PodListSource> listed_;
  bool restoring_ = false;
  std::map<std::string, Pod> saved_;  // Saved pods that subscribers have not heard of.
  std::set<std::string> cached_;      // The keys in `pods_` that only the disk has named.
  base::Handle offer_timer_;
  base::Signal<PodListSource> list_completed_;
  base::Signal<const Pod&, bool> changed_;
  uint64_t list_calls_ = 0;
  uint64_t answered_ = 0;  // How many of those calls the watch has given a list.
  const std::shared_ptr<Answers> answers_ = std::make_shared<Answers>();
  // The hook's last list, while a reader holds it. Only the hook's thread uses it.
  const std::shared_ptr<std::weak_ptr<const std::string>> hook_rendered_ =
      std::make_shared<std::weak_ptr<const std::string>>();
  base::Waker answer_;
  std::optional<kube::Informer<kube::JsonObject>> informer_;
};

}  // namespace mooring::kubelet
