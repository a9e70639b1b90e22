#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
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

 private:
  // Each answer carries the number of the latest List call that it is recent enough for.
  using Answers = base::Signal<uint64_t, const absl::StatusOr<PodList>&>;

  void StartWatch();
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
  bool listed_ = false;                        // At least one list has completed.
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
