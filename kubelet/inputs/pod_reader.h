#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/util/json.h"
#include "kubelet/inputs/rules.h"
#include "kubelet/pods/pod_checks.h"

// What the files that implement rules.h share.
namespace mooring::kubelet::inputs {

using base::ArrayAt;
using base::BoolAt;
using base::IntegerAt;
using base::Json;
using base::ObjectAt;

enum class DataKind { kConfigMap, kSecret };

// One pass of the rules over a pod. Its methods note an error and return an empty value, so that
// the pass can go on.
class PodReader {
 public:
  PodReader(const Pod& pod, Sources& sources, std::vector<std::string> pod_ips = {});

  const Pod& pod() const { return pod_; }
  const Json& json() const { return json_; }
  Sources& sources() { return sources_; }

  // The most lasting error so far.
  const absl::Status& status() const { return status_; }
  void Note(const absl::Status& error);
  template <typename T>
  T ValueOrNote(absl::StatusOr<T> result) {
    Note(result.status());
    return result.ok() ? *std::move(result) : T();
  }

  // The init, ordinary and ephemeral containers.
  std::vector<const Json*> Containers() const;
  const Json* FindContainer(const std::string& name);

  // Returns null if the object is missing or unknown.
  const Data* FindData(DataKind kind, const std::string& name, bool optional);
  void NoteMissingKey(DataKind kind, const std::string& name, const std::string& key);

  // The values of a fieldRef and a resourceFieldRef. `container` is null in a volume.
  std::string Field(const Json& selector);
  std::string Resource(const Json& selector, const Json* container);

 private:
  std::string Describe(DataKind kind, const std::string& name) const;
  std::vector<std::string> HostIps();
  std::vector<std::string> PodIps();
  std::string DefaultLimit(const std::string& resource);

  const Pod& pod_;
  const Json json_;
  Sources& sources_;
  const std::vector<std::string> pod_ips_;
  absl::Status status_;
};

ResolvedContainer BuildContainer(PodReader& reader, const Json& container);
VolumeFiles BuildVolume(PodReader& reader, const Json& volume);

}  // namespace mooring::kubelet::inputs
