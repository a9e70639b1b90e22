#include "kubelet/server/routes.h"

#include <array>
#include <cstddef>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace mooring::kubelet {
namespace {

struct BuiltIn {
  absl::string_view path;
  Endpoint endpoint;
  // How many segments follow the path. Where there is a choice, the pod's UID is the optional one.
  size_t fewest = 0;
  size_t most = 0;
  bool takes_post = false;
  // Whether an embedder's route takes its place. Embedders served these before Mooring did.
  bool replaceable = false;
};

constexpr auto kBuiltIns = std::to_array<BuiltIn>({
    {"/healthz", Endpoint::kHealthz},
    {"/metrics", Endpoint::kMetrics},
    {"/configz", Endpoint::kConfigz},
    {"/pods", Endpoint::kPods},
    {"/containerLogs", Endpoint::kContainerLogs, 3, 3},
    {"/exec", Endpoint::kExec, 3, 4, true},
    {"/attach", Endpoint::kAttach, 3, 4, true},
    {"/portForward", Endpoint::kPortForward, 2, 3, true},
    {.path = "/metrics/resource", .endpoint = Endpoint::kResourceMetrics, .replaceable = true},
    {.path = "/stats/summary",
     .endpoint = Endpoint::kSummary,
     .takes_post = true,
     .replaceable = true},
});

// The subresource that the kubelet asks about for a path and all below it. Any other path needs
// "proxy".
struct Permission {
  absl::string_view path;
  absl::string_view subresource;
  bool or_proxy = false;
};

constexpr auto kPermissions = std::to_array<Permission>({
    {"/stats", "stats"},
    {"/metrics", "metrics"},
    {"/logs", "log"},
    {"/checkpoint", "checkpoint"},
    {"/statusz", "statusz"},
    {"/flagz", "configz"},
    {"/pods", "pods", true},
    {"/runningpods", "pods", true},
    {"/healthz", "healthz", true},
    {"/configz", "configz", true},
});

absl::string_view VerbFor(absl::string_view method) {
  if (method == "GET" || method == "HEAD") return "get";
  if (method == "POST") return "create";
  if (method == "PUT") return "update";
  if (method == "PATCH") return "patch";
  return method == "DELETE" ? "delete" : "";
}

bool IsUnder(absl::string_view path, absl::string_view prefix) {
  return absl::ConsumePrefix(&path, absl::StripSuffix(prefix, "/")) &&
         (path.empty() || path.front() == '/');
}

const BuiltIn* FindBuiltIn(absl::string_view path) {
  if (absl::StrContains(path, "//")) return nullptr;
  path = absl::StripSuffix(path, "/");
  for (const BuiltIn& route : kBuiltIns) {
    if (!IsUnder(path, route.path)) continue;
    const size_t segments = absl::c_count(path.substr(route.path.size()), '/');
    if (segments >= route.fewest && segments <= route.most) return &route;
  }
  return nullptr;
}

std::vector<absl::string_view> SubresourcesFor(absl::string_view path, bool or_proxy) {
  for (const Permission& permission : kPermissions) {
    if (!IsUnder(path, permission.path)) continue;
    if (or_proxy || permission.or_proxy) return {permission.subresource, "proxy"};
    return {permission.subresource};
  }
  return {"proxy"};
}

// Whether a handler that cleans the path, or decodes it again, could arrive at a different one.
bool IsAmbiguous(absl::string_view path) {
  return absl::StrContains(path, "//") || absl::StrContains(path, "/.") ||
         path.find_first_of("%\\") != absl::string_view::npos;
}

}  // namespace

Route ParseRoute(absl::string_view method, absl::string_view path,
                 const std::vector<std::string>& extra_prefixes) {
  Route route{.verb = VerbFor(method)};
  const std::string* extra = nullptr;
  for (const std::string& prefix : extra_prefixes) {
    if (IsUnder(path, prefix) && (extra == nullptr || prefix.size() >= extra->size())) {
      extra = &prefix;
    }
  }
  const BuiltIn* built_in = FindBuiltIn(path);
  if (built_in != nullptr && (extra == nullptr || !built_in->replaceable)) {
    route.endpoint = built_in->endpoint;
    if (route.verb != "get" && (route.verb != "create" || !built_in->takes_post)) route.verb = "";
    route.subresources = SubresourcesFor(path, /*or_proxy=*/false);
  } else if (extra != nullptr) {
    route.endpoint = Endpoint::kExtra;
    route.prefix = *extra;
    // The prefix decides, and not the path: a handler for "/" may do anything on any path, and
    // relies on its clients having nodes/proxy.
    route.subresources = {"proxy"};
    if (!IsAmbiguous(path)) route.subresources = SubresourcesFor(*extra, /*or_proxy=*/true);
  }
  return route;
}

}  // namespace mooring::kubelet
