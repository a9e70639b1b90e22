#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "kube/client/client.h"
#include "kube/informer/node_informer.h"
#include "kubelet/pods/pod_source.h"
#include "mooring/pod.h"
#include "mooring/pod_services.h"

namespace mooring::kubelet {

// What the node's pods need from the cluster. The methods are those of PodServices, which describes
// their results and errors. Used on the loop.
//
// A callback never runs inside the call that set it up, and may destroy any handle. A handle may
// outlive this object, and no callback follows the destruction of either.
class PodInputs {
 public:
  // The references outlive the object.
  struct Wiring {
    base::Env& env;
    kube::Client& client;
    kube::NodeInformer& node;
    PodSource& pods;
    std::string directory;  // Where objects are saved. What may not be kept there is removed.
    bool persist = false;
    bool persist_secrets = false;
  };

  // It makes no request and starts no watch until its first use.
  static std::unique_ptr<PodInputs> Create(Wiring wiring);
  virtual ~PodInputs() = default;

  // These two call `done` once, within `options.timeout`.
  virtual base::Handle ResolveContainer(
      const Pod& pod, const std::string& container, const ResolveOptions& options,
      std::function<void(absl::StatusOr<ResolvedContainer>)> done) = 0;
  virtual base::Handle ReadVolume(const Pod& pod, const std::string& volume,
                                  const ResolveOptions& options,
                                  std::function<void(absl::StatusOr<VolumeFiles>)> done) = 0;

  // These two refuse bad arguments at once. They do not merge events.
  virtual absl::StatusOr<base::Handle> WatchVolume(
      const Pod& pod, const std::string& volume,
      std::function<void(const absl::StatusOr<VolumeFiles>&)> changed) = 0;
  virtual absl::StatusOr<base::Handle> Watch(const WatchRequest& request,
                                             std::function<void(const WatchEvent&)> changed) = 0;
};

}  // namespace mooring::kubelet
