#pragma once

#include <functional>
#include <map>

#include <string>

#include "absl/status/statusor.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "kubelet/inputs/input_cache.h"
#include "kubelet/pods/pod_source.h"
#include "mooring/pod.h"
#include "mooring/pod_services.h"

namespace mooring::kubelet {

// What the node's pods need from the cluster. The methods are those of PodServices, which describes
// their results and errors. Once any of them has been called for a pod, all that the pod refers to
// is kept current until the pod ends. Under `persist`, that begins when the pod arrives. Used on
// the loop.
//
// A callback never runs inside the call that set it up, and may destroy any handle. Every handle
// must be destroyed before this object is.
class PodInputs {
 public:
  // `pods` outlives it.
  PodInputs(inputs::InputCache::Wiring wiring, PodSource& pods);
  PodInputs(const PodInputs&) = delete;
  PodInputs& operator=(const PodInputs&) = delete;

  // These two call `done` once, within `options.timeout`.
  base::Handle ResolveContainer(const Pod& pod, const std::string& container,
                                const ResolveOptions& options,
                                std::function<void(absl::StatusOr<ResolvedContainer>)> done);
  base::Handle ReadVolume(const Pod& pod, const std::string& volume, const ResolveOptions& options,
                          std::function<void(absl::StatusOr<VolumeFiles>)> done);

  // It refuses bad arguments at once.
  absl::StatusOr<base::Handle> WatchVolume(
      const Pod& pod, const std::string& volume,
      std::function<void(const absl::StatusOr<VolumeFiles>&)> changed);

 private:
  void FollowSource();
  void OnPod(const Pod& pod, bool deleted);
  void Retain(const Pod& pod);
  // Retains the pod's inputs, unless the node is known not to have the pod.
  absl::Status Admit(const Pod& pod);
  template <typename T>
  base::Handle Resolve(const Pod& pod, absl::Duration timeout,
                       std::function<absl::StatusOr<T>(inputs::Sources&)> rule,
                       std::function<void(absl::StatusOr<T>)> done);

  base::Env& env_;
  PodSource& pods_;
  const bool persist_;
  inputs::InputCache cache_;
  // These two are by UID.
  std::map<std::string, inputs::InputCache::Reader> retained_;
  std::map<std::string, base::Signal<const Pod&, bool>> pod_changed_;
  base::Handle following_;
  base::Handle listed_;
};

}  // namespace mooring::kubelet
