#include "kubelet/inputs/rules.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/net/ip.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kubelet/inputs/pod_reader.h"

namespace mooring::kubelet::inputs {
namespace {

// A higher rank means that waiting is less likely to help.
int Rank(const absl::Status& status) {
  if (absl::IsInvalidArgument(status) || absl::IsUnimplemented(status)) return 3;
  if (absl::IsFailedPrecondition(status)) return 2;
  return status.ok() ? 0 : 1;
}

absl::Status NoSuch(const Pod& pod, absl::string_view what, const std::string& name) {
  return absl::InvalidArgumentError(
      absl::StrCat("pod ", base::Printable(absl::StrCat(pod.namespace_name, "/", pod.name)),
                   " has no ", what, " named ", base::Quoted(name)));
}

}  // namespace

PodReader::PodReader(const Pod& pod, Sources& sources, std::vector<std::string> pod_ips)
    : pod_(pod), json_(base::ParseJson(pod.json)), sources_(sources), pod_ips_(std::move(pod_ips)) {
  if (ObjectAt(json_, "/spec") == nullptr) {
    Note(absl::InvalidArgumentError("the pod's JSON is not an object with a spec"));
  }
  if (!IsObjectName(pod.namespace_name)) {
    Note(absl::InvalidArgumentError(base::Quoted(pod.namespace_name) +
                                    " is not the name of a namespace"));
  }
  for (const std::string& ip : pod_ips_) {
    if (base::IpAddress::Parse(ip)) continue;
    Note(absl::InvalidArgumentError("pod_ips: " + base::Quoted(ip) + " is not an IP address"));
  }
}

void PodReader::Note(const absl::Status& error) {
  if (Rank(error) > Rank(status_)) status_ = error;
}

std::vector<const Json*> PodReader::Containers() const {
  std::vector<const Json*> all;
  for (const char* list :
       {"/spec/initContainers", "/spec/containers", "/spec/ephemeralContainers"}) {
    for (const Json& container : ArrayAt(json_, list)) all.push_back(&container);
  }
  return all;
}

const Json* PodReader::FindContainer(const std::string& name) {
  for (const Json* container : Containers()) {
    if (base::TextAt(*container, "/name") == name) return container;
  }
  Note(NoSuch(pod_, "container", name));
  return nullptr;
}

std::string PodReader::Describe(DataKind kind, const std::string& name) const {
  return absl::StrCat(kind == DataKind::kSecret ? "Secret " : "ConfigMap ", pod_.namespace_name,
                      "/", base::Printable(name));
}

const Data* PodReader::FindData(DataKind kind, const std::string& name, bool optional) {
  // The API server does not check the name in every reference, but no object can have a bad one.
  absl::StatusOr<const Data*> found = nullptr;
  if (IsObjectName(name)) {
    found = kind == DataKind::kSecret ? sources_.GetSecret(pod_.namespace_name, name)
                                      : sources_.GetConfigMap(pod_.namespace_name, name);
  }
  if (found.ok() && *found == nullptr && !optional) {
    Note(absl::FailedPreconditionError(Describe(kind, name) + " does not exist"));
  }
  return ValueOrNote(found);
}

void PodReader::NoteMissingKey(DataKind kind, const std::string& name, const std::string& key) {
  Note(absl::FailedPreconditionError(Describe(kind, name) + " has no key " + base::Quoted(key)));
}

absl::StatusOr<ResolvedContainer> ResolveContainer(const Pod& pod, const std::string& container,
                                                   const std::vector<std::string>& pod_ips,
                                                   Sources& sources) {
  PodReader reader(pod, sources, pod_ips);
  const Json* spec = reader.FindContainer(container);
  MOORING_TRY(reader.status());
  ResolvedContainer resolved = BuildContainer(reader, *spec);
  MOORING_TRY(reader.status());
  return resolved;
}

absl::StatusOr<VolumeFiles> ReadVolume(const Pod& pod, const std::string& volume,
                                       Sources& sources) {
  PodReader reader(pod, sources);
  MOORING_TRY(reader.status());
  for (const Json& spec : ArrayAt(reader.json(), "/spec/volumes")) {
    if (base::TextAt(spec, "/name") != volume) continue;
    VolumeFiles files = BuildVolume(reader, spec);
    MOORING_TRY(reader.status());
    return files;
  }
  return NoSuch(pod, "volume", volume);
}

void LookUpAll(const Pod& pod, Sources& sources) {
  PodReader reader(pod, sources);
  if (!reader.status().ok()) return;
  for (const Json* container : reader.Containers()) BuildContainer(reader, *container);
  for (const Json& volume : ArrayAt(reader.json(), "/spec/volumes")) BuildVolume(reader, volume);
}

}  // namespace mooring::kubelet::inputs
