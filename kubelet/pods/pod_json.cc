#include "kubelet/pods/pod_json.h"

#include <string>

#include "base/util/json.h"
#include "base/util/try.h"
#include "boost/json/serialize.hpp"

namespace mooring::kubelet {
namespace {

absl::StatusOr<Pod> ToPod(const base::Json& value) {
  Pod pod{.namespace_name = base::TextAt(value, "/metadata/namespace"),
          .name = base::TextAt(value, "/metadata/name"),
          .uid = base::TextAt(value, "/metadata/uid")};
  if (pod.name.empty()) return absl::DataLossError("a pod is not a JSON object with metadata.name");
  boost::json::object whole{{"kind", "Pod"}, {"apiVersion", "v1"}};
  whole.insert(value.get_object().begin(), value.get_object().end());
  pod.json = boost::json::serialize(whole);
  return pod;
}

}  // namespace

absl::StatusOr<Pod> ParsePod(absl::string_view json) { return ToPod(base::ParseJson(json)); }

absl::StatusOr<std::vector<Pod>> ParsePodList(absl::string_view json) {
  const base::Json list = base::ParseJson(json);
  const base::Json* items = base::Find(list, "/items");
  // A kubelet with no pods sends null.
  if (base::TextAt(list, "/kind") != "PodList" || items == nullptr ||
      !(items->is_null() || items->is_array())) {
    return absl::DataLossError("the answer is not a PodList");
  }
  std::vector<Pod> pods;
  if (items->is_null()) return pods;
  for (const base::Json& item : items->get_array()) {
    MOORING_ASSIGN(pods.emplace_back(), ToPod(item));
  }
  return pods;
}

}  // namespace mooring::kubelet
