#include "kubelet/inputs/collection_watch.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/util/text.h"
#include "kube/informer/informer.h"
#include "kubelet/pods/pod_checks.h"

namespace mooring::kubelet {
namespace {

using Type = WatchEvent::Type;

// The forms are /api/VERSION or /apis/GROUP/VERSION, then perhaps /namespaces/NAME, then /RESOURCE.
bool IsCollectionPath(const std::string& path) {
  const std::vector<std::string> parts = absl::StrSplit(path, '/');
  if (parts.size() < 4 || !parts[0].empty() || (parts[1] != "api" && parts[1] != "apis"))
    return false;
  const size_t rest = parts[1] == "api" ? 3 : 4;
  return std::all_of(parts.begin() + 1, parts.end(), IsObjectName) &&
         (parts.size() == rest + 1 || (parts.size() == rest + 3 && parts[rest] == "namespaces"));
}

class CollectionWatch {
 public:
  CollectionWatch(base::Env& env, kube::Client& client, const WatchRequest& request,
                  std::function<void(const WatchEvent&)> changed)
      : path_(request.path),
        changed_(std::move(changed)),
        informer_(env, client,
                  {.resource = {.kind = "object", .path = path_},
                   .field_selector = request.field_selector,
                   .label_selector = request.label_selector,
                   .show_wait = false,
                   .for_embedder = true},
                  {.changed =
                       [this](const std::string& key, kube::JsonObject object) {
                         changed_({Type::kChanged, key, std::move(object.text)});
                       },
                   .deleted =
                       [this](const std::string& key, const kube::JsonObject* last) {
                         changed_({Type::kDeleted, key, last != nullptr ? last->text : ""});
                       },
                   .listed = [this] { OnCurrent(); },
                   .health = [this](const absl::Status& status) { OnHealth(status); }}) {}

 private:
  void OnCurrent() {
    reported_ = absl::OkStatus();
    changed_({Type::kListed});
  }

  void OnHealth(const absl::Status& status) {
    if (!status.ok()) {
      if (std::exchange(reported_, status) != status)
        changed_({.type = Type::kFailed, .error = status});
    } else if (informer_.synced() && !reported_.ok()) {
      OnCurrent();  // The watch has resumed, and needed no new list.
    }
  }

  const std::string path_;
  const std::function<void(const WatchEvent&)> changed_;
  absl::Status reported_;
  kube::Informer<kube::JsonObject> informer_;
};

}  // namespace

absl::StatusOr<base::Handle> WatchCollection(base::Env& env, kube::Client& client,
                                             const WatchRequest& request,
                                             std::function<void(const WatchEvent&)> changed) {
  if (!IsCollectionPath(request.path)) {
    return absl::InvalidArgumentError(
        base::Quoted(base::Truncated(request.path, 256)) +
        " is not the path of a collection, such as /api/v1/namespaces/default/configmaps; to watch "
        "one object, add the field selector metadata.name=NAME");
  }
  return base::Handle::Own(
      std::make_unique<CollectionWatch>(env, client, request, std::move(changed)));
}

std::string MergeKey(const WatchEvent& event) {
  if (event.type == Type::kListed) return "listed";
  return event.type == Type::kFailed ? "failed" : "/" + event.key;
}

}  // namespace mooring::kubelet
