// The files of ConfigMap, Secret, downward API and projected volumes.

#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/util/text.h"
#include "kubelet/inputs/pod_reader.h"

namespace mooring::kubelet::inputs {
namespace {

constexpr int64_t kDefaultMode = 0644;
constexpr int64_t kDefaultTokenSeconds = 3600;
constexpr size_t kMaxPathLength = 4096;
constexpr size_t kMaxNameLength = 255;

absl::Status BadPath(const std::string& path, absl::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat("the path ", base::Quoted(base::Truncated(path, kMaxNameLength)), " ", why));
}

// Returns the path without "." or repeated slashes.
absl::StatusOr<std::string> CleanPath(const std::string& path) {
  if (absl::StartsWith(path, "/")) return BadPath(path, "is absolute");
  if (path.size() > kMaxPathLength) return BadPath(path, "is longer than 4096 bytes");
  if (absl::StrContains(path, '\0')) return BadPath(path, "has a NUL byte");
  std::vector<absl::string_view> names;
  for (const absl::string_view name : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    if (name == "..") return BadPath(path, "contains \"..\"");
    if (name.size() > kMaxNameLength) return BadPath(path, "has a name of over 255 bytes");
    if (name != ".") names.push_back(name);
  }
  if (names.empty()) return BadPath(path, "names no file");
  // The kubelet keeps such names for the links with which it replaces a volume's files.
  if (absl::StartsWith(names.front(), "..")) return BadPath(path, "starts with \"..\"");
  return absl::StrJoin(names, "/");
}

// Whether the pod says who owns its files: by an fsGroup, or by one user for all its containers.
bool HasFileOwner(const PodReader& reader) {
  if (IntegerAt(reader.json(), "/spec/securityContext/fsGroup", -1) >= 0) return true;
  const int64_t of_pod = IntegerAt(reader.json(), "/spec/securityContext/runAsUser", -1);
  std::set<int64_t> users;
  for (const Json* container : reader.Containers()) {
    users.insert(IntegerAt(*container, "/securityContext/runAsUser", of_pod));
  }
  return users.size() == 1 && *users.begin() >= 0;
}

class VolumeBuilder {
 public:
  VolumeBuilder(PodReader& reader, const Json& volume)
      : reader_(reader), volume_(volume), name_(base::Quoted(base::TextAt(volume, "/name"))) {}

  VolumeFiles Build() && {
    if (const Json* config_map = Source("/configMap")) {
      AddData(DataKind::kConfigMap, *config_map, "/name");
    } else if (const Json* secret = Source("/secret")) {
      AddData(DataKind::kSecret, *secret, "/secretName");
    } else if (const Json* downward_api = Source("/downwardAPI")) {
      AddDownwardApi(*downward_api);
    } else if (const Json* projected = Source("/projected")) {
      for (const Json& source : ArrayAt(*projected, "/sources")) AddProjection(source);
    } else {
      reader_.Note(absl::UnimplementedError(
          "volume " + name_ + " is not a configMap, secret, downwardAPI or projected volume"));
    }
    VolumeFiles files;
    for (auto& [path, file] : files_) {
      const auto below = files_.lower_bound(path + "/");
      if (below != files_.end() && absl::StartsWith(below->first, path + "/")) {
        reader_.Note(BadPath(path, "is both a file and a directory"));
      }
      files.push_back(std::move(file));
    }
    return files;
  }

 private:
  // Finds the volume's source if it is of this kind, and takes its default mode.
  const Json* Source(const char* pointer) {
    const Json* source = ObjectAt(volume_, pointer);
    if (source != nullptr) default_mode_ = IntegerAt(*source, "/defaultMode", kDefaultMode);
    return source;
  }

  // A later file replaces an earlier one with the same path.
  void Add(const std::string& path, const std::string& content, int64_t mode) {
    const absl::StatusOr<std::string> clean = CleanPath(path);
    if (!clean.ok()) return reader_.Note(clean.status());
    if (mode < 0 || mode > 0777) return reader_.Note(BadPath(path, "has a mode outside 0 to 0777"));
    bytes_ += path.size() + content.size();
    if (bytes_ > kMaxVolumeBytes) {
      return reader_.Note(absl::InvalidArgumentError(
          absl::StrCat("the files of volume ", name_, " exceed ", kMaxVolumeBytes >> 20, " MiB")));
    }
    files_[*clean] = {.path = *clean, .content = content, .mode = static_cast<int>(mode)};
  }

  void AddItem(const Json& item, const std::string& content) {
    Add(base::TextAt(item, "/path"), content, IntegerAt(item, "/mode", default_mode_));
  }

  void AddData(DataKind kind, const Json& source, const char* name_pointer) {
    const std::string name = base::TextAt(source, name_pointer);
    const bool optional = BoolAt(source, "/optional");
    const Data* object = reader_.FindData(kind, name, optional);
    if (object == nullptr || bytes_ > kMaxVolumeBytes) return;
    const std::span<const Json> items = ArrayAt(source, "/items");
    if (items.empty()) {
      for (const auto& [key, value] : object->data) Add(key, value, default_mode_);
      for (const auto& [key, value] : object->binary_data) Add(key, value, default_mode_);
    }
    for (const Json& item : items) {
      const std::string key = base::TextAt(item, "/key");
      const auto& values = object->data.contains(key) ? object->data : object->binary_data;
      if (const auto found = values.find(key); found != values.end()) {
        AddItem(item, found->second);
      } else if (!optional) {
        reader_.NoteMissingKey(kind, name, key);
      }
    }
  }

  void AddDownwardApi(const Json& source) {
    for (const Json& item : ArrayAt(source, "/items")) {
      if (bytes_ > kMaxVolumeBytes) return;
      if (const Json* field = ObjectAt(item, "/fieldRef")) {
        AddItem(item, reader_.Field(*field));
      } else if (const Json* resource = ObjectAt(item, "/resourceFieldRef")) {
        AddItem(item, reader_.Resource(*resource, nullptr));
      } else {
        reader_.Note(BadPath(base::TextAt(item, "/path"), "has no fieldRef or resourceFieldRef"));
      }
    }
  }

  void AddToken(const Json& source) {
    TokenSpec spec{
        .service_account = base::TextAt(reader_.json(), "/spec/serviceAccountName"),
        .audience = base::TextAt(source, "/audience"),
        .expiration_seconds = IntegerAt(source, "/expirationSeconds", kDefaultTokenSeconds)};
    if (spec.service_account.empty()) spec.service_account = "default";
    if (!IsObjectName(spec.service_account)) {
      return reader_.Note(absl::InvalidArgumentError(base::Quoted(spec.service_account) +
                                                     " is not the name of a service account"));
    }
    Add(base::TextAt(source, "/path"),
        reader_.ValueOrNote(reader_.sources().GetToken(reader_.pod(), spec)),
        HasFileOwner(reader_) ? 0600 : default_mode_);
  }

  void AddProjection(const Json& source) {
    if (const Json* config_map = ObjectAt(source, "/configMap")) {
      AddData(DataKind::kConfigMap, *config_map, "/name");
    } else if (const Json* secret = ObjectAt(source, "/secret")) {
      AddData(DataKind::kSecret, *secret, "/name");
    } else if (const Json* downward_api = ObjectAt(source, "/downwardAPI")) {
      AddDownwardApi(*downward_api);
    } else if (const Json* token = ObjectAt(source, "/serviceAccountToken")) {
      AddToken(*token);
    } else if (source.is_object() && !source.get_object().empty() &&
               !BoolAt(source, "/clusterTrustBundle/optional")) {
      reader_.Note(absl::UnimplementedError(
          absl::StrCat("volume ", name_, " projects a ",
                       base::Printable(std::string(source.get_object().begin()->key())),
                       ", which Mooring cannot supply")));
    }
  }

  PodReader& reader_;
  const Json& volume_;
  const std::string name_;  // It is quoted.
  int64_t default_mode_ = kDefaultMode;
  std::map<std::string, VolumeFile> files_;
  size_t bytes_ = 0;
};

}  // namespace

VolumeFiles BuildVolume(PodReader& reader, const Json& volume) {
  return VolumeBuilder(reader, volume).Build();
}

}  // namespace mooring::kubelet::inputs
