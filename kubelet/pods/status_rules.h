#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"

// How a status that a runtime has declared becomes the pod's, as pure functions. A `pod` is the
// JSON of a v1 Pod, and may be empty if the pod is not known.
namespace mooring::kubelet {

// What a runtime has said about one pod.
struct Declaration {
  std::string status;  // A v1 PodStatus that has passed CheckPodStatus, or empty if there is none.
  // The types of condition that earlier statuses had and this one lacks.
  std::set<std::string> withdrawn;
  bool finished = false;
  bool operator==(const Declaration&) const = default;
};

// Replaces the status. It fills in the start time and the times of the conditions now, since the
// delivery may be weeks away.
Declaration Declare(const Declaration& earlier, const std::string& status_json,
                    const std::string& pod, absl::Time now);

// Returns a JSON merge patch of the status, or "" if the pod has the declared status already.
// `host_ips` fill in a missing hostIP.
std::string StatusChanges(const std::string& pod, const Declaration& declaration,
                          const std::vector<std::string>& host_ips);

// Returns the pod as it will be once the status is delivered.
std::string WithDeclaredStatus(const std::string& pod, const Declaration& declaration);

// Whether the phase is Succeeded or Failed.
bool HasEnded(const std::string& pod);

}  // namespace mooring::kubelet
