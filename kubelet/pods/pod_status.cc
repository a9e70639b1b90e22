#include "kubelet/pods/pod_status.h"

#include "absl/strings/str_cat.h"
#include "base/net/url.h"
#include "base/util/json.h"
#include "boost/json/serialize.hpp"
#include "kube/api/api.h"

namespace mooring::kubelet {

absl::StatusOr<kube::Request> PodStatusPatch(const Pod& pod, const std::string& status_json) {
  boost::json::error_code error;
  const base::Json status = base::ParseJson(status_json, error);
  if (error || !status.is_object()) {
    return absl::InvalidArgumentError(absl::StrCat("the status of pod ", pod.name,
                                                   " is not a JSON object",
                                                   error ? ": " + error.message() : ""));
  }
  // A UID cannot change, so the server refuses the patch if this is not the pod's.
  const boost::json::object patch{{"metadata", boost::json::object{{"uid", pod.uid}}},
                                  {"status", status}};
  const std::string path =
      absl::StrCat("/api/v1/namespaces/", base::PercentEncode(pod.namespace_name), "/pods");
  return kube::Patch({"v1", "Pod", path}, pod.name, boost::json::serialize(patch), "status");
}

}  // namespace mooring::kubelet
