#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "kube/api/event_recorder.h"
#include "kube/client/client.h"
#include "kube/informer/node_informer.h"
#include "kubelet/pods/pod_source.h"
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
    kube::NodeInformer& node;
    PodSource& source;
    kube::EventRecorder& events;
    std::string directory;  // Where pods are saved. Unless `persist` is set, it is emptied.
    bool persist = false;
  };
  using Done = std::function<void(absl::Status)>;

  // Call it before the first use of `source`.
  static std::unique_ptr<PodManager> Create(Wiring wiring);
  virtual ~PodManager() = default;

  // Calls `changed` at once for the pods that are already known, and then for each change. Unlike
  // PodSource's, these pods carry the declared status until the API server has it. Declaring that a
  // pod has ended counts as a change, so a subscriber that queues events must keep only the latest.
  virtual base::Handle Subscribe(std::function<void(const Pod&, bool deleted)> changed) = 0;
  // Calls `listed` for the cached list, if there is one, and for the first live list. If a list is
  // complete already, the call comes at once. Subscribers have heard of each pod by then.
  virtual base::Handle SubscribeListed(
      std::function<void(const std::vector<Pod>&, PodListSource)> listed) = 0;

  // These three are PodServices' methods, and read only the pod's namespace, name and UID. `done`
  // is called once, on a later turn of the loop and within 10 s. Destroying the handle cancels only
  // that call.
  virtual base::Handle ReportStatus(const Pod& pod, const std::string& status_json, Done done) = 0;
  virtual base::Handle Finish(const Pod& pod, Done done) = 0;
  virtual absl::Status RecordEvent(const Pod& pod, const PodEvent& event) = 0;
};

}  // namespace mooring::kubelet
