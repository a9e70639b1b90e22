#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "base/thread/callback_thread.h"
#include "kube/client/client.h"
#include "mooring/pod.h"

namespace mooring::kubelet {

struct PodList {
  std::shared_ptr<const std::string> json;  // A v1 PodList. Readers share it until a pod changes.
  bool stale = false;                       // It dates from before an outage that still lasts.
};

// The pods bound to this node. Its watch starts on first use. Used on the loop.
class PodSource {
 public:
  using ListFunction = std::function<absl::StatusOr<std::vector<std::string>>()>;
  using Listed = std::function<void(absl::StatusOr<PodList>)>;

  // `list`, unless null, answers List in place of the watch. It runs on a thread of its own.
  PodSource(base::Env& env, kube::Client& client, std::string node_name, ListFunction list);
  PodSource(const PodSource&) = delete;
  PodSource& operator=(const PodSource&) = delete;

  // Answers within a few seconds. Not knowing is an error, never an empty list.
  base::Handle List(Listed done);
  // Called at once for the pods already known, then for each change.
  base::Handle Subscribe(std::function<void(const Pod&, bool deleted)> changed);

  // Waits for a running call of `list`, which may itself need the loop: so call this off the loop,
  // once nothing calls List any more.
  void JoinEmbedder() { list_thread_.reset(); }

 private:
  // Carries the number of the last question that it answers.
  using Answers = base::Signal<uint64_t, const absl::StatusOr<PodList>&>;

  void Watch();
  void Changed(absl::string_view json, bool deleted);
  void EndListing();
  void AskEmbedder();
  void AnswerFromWatch();

  base::Env& env_;
  kube::Client& client_;
  const std::string node_name_;
  const ListFunction list_;
  std::unique_ptr<base::CallbackThread> list_thread_;
  std::map<std::string, Pod> pods_;            // By namespace and name.
  std::set<std::string> unconfirmed_;          // Those that the list under way has not named yet.
  std::weak_ptr<const std::string> rendered_;  // The list of `pods_`, while a reader holds it.
  bool listed_ = false;
  absl::Status health_;
  base::Signal<const Pod&, bool> changed_;
  uint64_t questions_ = 0;
  const std::shared_ptr<Answers> answers_ = std::make_shared<Answers>();
  base::Waker answer_;
  base::Handle watch_;
};

}  // namespace mooring::kubelet
