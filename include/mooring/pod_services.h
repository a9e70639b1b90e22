#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "mooring/pod.h"

namespace mooring {

// Where a complete list of the node's pods came from.
enum class PodListSource {
  kLive,    // From the API server.
  kCached,  // From the disk, under Options::persist_pods. A live list follows when it can.
};

// An Event about a pod, as `kubectl describe pod` shows it.
struct PodEvent {
  std::string reason;     // One CamelCase word, such as "Started".
  std::string message;    // A sentence for people to read.
  bool warning = false;   // Whether its type is Warning instead of Normal.
  std::string container;  // The container that it concerns, if any.
};

// How to resolve a container or a volume.
struct ResolveOptions {
  // The pod's addresses, for the downward API. If empty, they are those in the pod's JSON, or the
  // node's if the pod uses the host's network.
  std::vector<std::string> pod_ips;
  // How long to wait for the objects that the pod refers to.
  absl::Duration timeout = absl::Seconds(30);
};

// What a container is started with. Every $(VAR) has been expanded.
struct ResolvedContainer {
  std::map<std::string, std::string> env;  // The environment, with the variables of Services.
  std::vector<std::string> command;        // If empty, the image's entry point applies.
  std::vector<std::string> args;           // The arguments that follow the command.
  bool operator==(const ResolvedContainer&) const = default;
};

// One file of a ConfigMap, Secret, downward API or projected volume.
struct VolumeFile {
  std::string path;     // Relative to the volume. It is never absolute, and has no "..".
  std::string content;  // It may be binary, and it may be secret.
  int mode = 0644;      // The permission bits.
  bool operator==(const VolumeFile&) const = default;
};
using VolumeFiles = std::vector<VolumeFile>;  // Sorted by path.

// A collection for PodServices::Watch. The Node authorizer allows a node to watch only some
// resources, and most of them only with a field selector on metadata.name.
struct WatchRequest {
  std::string path;            // Such as "/api/v1/namespaces/default/configmaps".
  std::string field_selector;  // Such as "metadata.name=settings". It is not escaped.
  std::string label_selector;  // Such as "app=camera". It is not escaped.
};

// What a watch has learnt.
struct WatchEvent {
  enum class Type {
    kChanged,  // The object exists. It may be new, changed or the same as before.
    kDeleted,  // The object is gone. `json` is empty if its final state is not known.
    kListed,   // Every object that exists has been reported, and an earlier kFailed is over.
    kFailed,   // `error` says why the watch is not current. Mooring keeps trying.
  };
  Type type = Type::kChanged;
  std::string key;   // The object's NAME or NAMESPACE/NAME.
  std::string json;  // The whole object.
  absl::Status error;
};

// Destroying it ends the calls of a callback. The destructor waits for a call that is running,
// unless that call is the one that destroys it. It may outlive the Agent.
class Subscription {
 public:
  virtual ~Subscription() = default;
};

// What Mooring does for a runtime. Agent::pods() and FakeAgent::pods() provide it. Do not derive
// from it, because later releases add methods.
//
// Every method is safe on any thread, including a hook's, and none throws. They fail with Cancelled
// unless the Agent is running. A pod is identified by its namespace, name and UID; only the methods
// that resolve something read its JSON. The callbacks of one Agent's subscriptions share a thread,
// so one that blocks delays the others. While it does, the events about one object merge into the
// latest.
class PodServices {
 public:
  virtual ~PodServices() = default;

  // Declares the pod's status, as the JSON of a v1 PodStatus, and returns without waiting for the
  // API server. It replaces the status that was declared before, and Mooring delivers the latest
  // however long that takes. Under Options::persist_pods it returns once the status is on disk, or
  // once the disk has failed or taken 10 s, which shows as a wait.
  //
  // InvalidArgument names a misspelt field or a wrong value. NotFound means that the pod is not
  // bound to this node or is gone, and Aborted that another pod has taken its name. A status that
  // the API server refuses later shows as a wait.
  virtual absl::Status ReportStatus(const Pod& pod, const std::string& status_json) = 0;

  // Says that nothing of the pod is left on this machine. Once the pod has a deletionTimestamp and
  // its last status is delivered, Mooring makes the final DELETE. It returns as ReportStatus does,
  // but succeeds for a pod that is already gone or replaced.
  virtual absl::Status Finish(const Pod& pod) = 0;

  // Records an Event in the background. Events are rate-limited, and are not kept across restarts.
  virtual absl::Status RecordEvent(const Pod& pod, const PodEvent& event) = 0;

  // Resolves an ordinary, init or ephemeral container by the kubelet's rules. InvalidArgument means
  // that the pod has no such container. FailedPrecondition names a ConfigMap, Secret or key that is
  // missing and not optional, and DeadlineExceeded one that could not be read. Try those two again
  // later. NotFound and Aborted are as for ReportStatus.
  virtual absl::StatusOr<ResolvedContainer> ResolveContainer(
      const Pod& pod, const std::string& container, const ResolveOptions& options = {}) = 0;

  // Returns the files of a ConfigMap, Secret, downward API or projected volume. The errors are
  // those of ResolveContainer, and Unimplemented for any other kind of volume.
  virtual absl::StatusOr<VolumeFiles> ReadVolume(const Pod& pod, const std::string& volume,
                                                 const ResolveOptions& options = {}) = 0;

  // Calls `changed` with what ReadVolume would return, and again whenever that changes, which
  // includes a refreshed service account token and the pod's own labels. After an error, keep the
  // files that you have.
  virtual absl::StatusOr<std::unique_ptr<Subscription>> WatchVolume(
      const Pod& pod, const std::string& volume,
      std::function<void(const absl::StatusOr<VolumeFiles>&)> changed) = 0;

  // Lists and watches any collection as this node, through outages and restarts of the API server.
  virtual absl::StatusOr<std::unique_ptr<Subscription>> Watch(
      const WatchRequest& request, std::function<void(const WatchEvent&)> changed) = 0;
};

}  // namespace mooring
