#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "kube/api/event_recorder.h"
#include "kube/client/client.h"
#include "kubelet/pods/node_facts.h"
#include "kubelet/pods/pod_source.h"
#include "kubelet/pods/saved_pods.h"
#include "kubelet/pods/status_writer.h"
#include "mooring/pod.h"
#include "mooring/pod_services.h"

namespace mooring::kubelet {

// What a runtime uses to learn of its pods and to report on them, whether it is an embedder or a
// client of the control API. The first use starts the pod watch. Used on the loop.
class PodManager {
 public:
  // The references outlive the manager.
  struct Wiring {
    base::Env& env;
    kube::Client& client;
    NodeFactsSource& node;
    PodSource& source;
    std::string node_name;
    std::string directory;  // Where pods are saved. Unless `persist` is set, it is emptied.
    bool persist = false;
  };
  using Done = std::function<void(absl::Status)>;

  // Make it before the first use of `source`.
  explicit PodManager(Wiring wiring);
  PodManager(const PodManager&) = delete;
  PodManager& operator=(const PodManager&) = delete;

  // Calls `changed` at once for the pods that are already known, and then for each change. Unlike
  // PodSource's, these pods carry the declared status even before the API server has it.
  base::Handle Subscribe(std::function<void(const Pod&, bool deleted)> changed);
  // Calls `listed` for the cached list, if there is one, and for the first live list. If a list is
  // complete already, the call comes at once. Subscribers have heard of each pod by then.
  base::Handle SubscribeListed(std::function<void(const std::vector<Pod>&, PodListSource)> listed);

  // These three are PodServices' methods, and read only the pod's namespace, name and UID. `done`
  // is called once, within 10 s, and may be called before the method returns. Destroying the handle
  // cancels only that call.
  base::Handle ReportStatus(const Pod& pod, const std::string& status_json, const Done& done);
  base::Handle Finish(const Pod& pod, const Done& done);
  absl::Status RecordEvent(const Pod& pod, const PodEvent& event);

 private:
  void FollowSource();
  void OnLoaded(SavedPods::Contents contents);
  // Returns the pod's JSON, which is empty if no list has told of the pod yet.
  absl::StatusOr<std::string> Admit(const Pod& id);
  base::Handle Store(const Pod& id, Declaration declaration, const Done& done);
  Pod WithStatus(const Pod& pod) const;

  const Wiring wiring_;
  StatusWriter writer_;
  std::optional<SavedPods> saved_;
  // The pods have a recorder of their own, so that their Events cannot crowd out the Node's.
  std::unique_ptr<kube::EventRecorder> events_;
  base::Handle pod_changed_;
  base::Handle listed_;
};

}  // namespace mooring::kubelet
