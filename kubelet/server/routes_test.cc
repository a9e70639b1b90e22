#include "kubelet/server/routes.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"

namespace mooring::kubelet {
namespace {

TEST(Routes, EachPathHasItsEndpointVerbAndSubresources) {
  const struct {
    const char* method;
    const char* path;
    Endpoint endpoint;
    const char* verb;
    const char* subresources;
  } cases[] = {
      {"GET", "/healthz", Endpoint::kHealthz, "get", "healthz proxy"},
      {"HEAD", "/pods/", Endpoint::kPods, "get", "pods proxy"},
      {"GET", "/configz", Endpoint::kConfigz, "get", "configz proxy"},
      {"GET", "/metrics", Endpoint::kMetrics, "get", "metrics"},
      {"GET", "/metrics/resource", Endpoint::kResourceMetrics, "get", "metrics"},
      {"POST", "/metrics/resource", Endpoint::kResourceMetrics, "", "metrics"},
      {"GET", "/stats/summary/", Endpoint::kSummary, "get", "stats"},
      {"POST", "/stats/summary", Endpoint::kSummary, "create", "stats"},
      {"GET", "/stats", Endpoint::kNone, "get", ""},
      {"GET", "/metrics/cadvisor", Endpoint::kNone, "get", ""},
      {"GET", "/metrics//resource", Endpoint::kNone, "get", ""},
      {"GET", "/metrics/resource/more", Endpoint::kNone, "get", ""},
      {"GET", "/metrics/../exec/ns/pod/c", Endpoint::kNone, "get", ""},
      {"GET", "/exec/metrics/resource/c", Endpoint::kExec, "get", "proxy"},
      {"POST", "/pods", Endpoint::kPods, "", "pods proxy"},
      {"GET", "/containerLogs/ns/pod/c", Endpoint::kContainerLogs, "get", "proxy"},
      {"POST", "/exec/ns/pod/uid/c", Endpoint::kExec, "create", "proxy"},
      {"DELETE", "/attach/ns/pod/c", Endpoint::kAttach, "", "proxy"},
      {"POST", "/portForward/ns/pod", Endpoint::kPortForward, "create", "proxy"},
      {"GET", "/exec/ns/pod", Endpoint::kNone, "get", ""},
      {"GET", "/exec/ns//c", Endpoint::kNone, "get", ""},
      {"GET", "/Pods", Endpoint::kNone, "get", ""},
      {"GET", "", Endpoint::kNone, "get", ""},
  };
  for (const auto& one : cases) {
    const Route route = ParseRoute(one.method, one.path);
    EXPECT_EQ(route.endpoint, one.endpoint) << one.path;
    EXPECT_EQ(route.verb, one.verb) << one.path;
    EXPECT_EQ(absl::StrJoin(route.subresources, " "), one.subresources) << one.path;
  }
}

TEST(Routes, TheLongestExtraPrefixWinsOnWholeSegmentsButNeverOverABuiltInRoute) {
  const auto parse = [](const char* path) {
    return ParseRoute("PATCH", path, {"/own/deep/", "/own", "/pods"});
  };
  EXPECT_EQ(parse("/own/deep/er").prefix, "/own/deep/");
  EXPECT_EQ(parse("/own/deeper").prefix, "/own");
  EXPECT_EQ(parse("/own").verb, "patch");
  EXPECT_EQ(absl::StrJoin(parse("/own").subresources, " "), "proxy");
  EXPECT_EQ(parse("/owner").endpoint, Endpoint::kNone);
  EXPECT_EQ(parse("/pods").endpoint, Endpoint::kPods);
}

TEST(Routes, AnEmbeddersRouteTakesTheKubeletsSubresourceForItsPrefixAndAlwaysProxy) {
  const struct {
    const char* prefix;
    const char* path;
    const char* subresources;
  } cases[] = {
      {"/metrics/resource", "/metrics/resource", "metrics proxy"},
      {"/metrics", "/metrics/resource", "metrics proxy"},
      {"/metrics/", "/metrics/cadvisor", "metrics proxy"},
      {"/stats", "/stats/summary", "stats proxy"},
      {"/logs/", "/logs/syslog.1", "log proxy"},
      {"/checkpoint", "/checkpoint/ns/pod/c", "checkpoint proxy"},
      {"/statusz", "/statusz", "statusz proxy"},
      {"/flagz", "/flagz", "configz proxy"},
      {"/configz", "/configz/more", "configz proxy"},
      {"/runningpods", "/runningpods/", "pods proxy"},
      {"/pods", "/pods/one", "pods proxy"},
      {"/healthz/ping", "/healthz/ping", "healthz proxy"},
      {"/metricsx", "/metricsx", "proxy"},
      {"/own", "/own/metrics", "proxy"},
      // A handler for every path is not opened to clients that may only read metrics.
      {"/", "/metrics/resource", "proxy"},
      {"/", "/stats/summary", "proxy"},
      // Nor is a path that a handler might take for another.
      {"/metrics", "/metrics//exec", "proxy"},
      {"/metrics", "/metrics/../exec", "proxy"},
      {"/metrics", "/metrics/..;/exec", "proxy"},
      {"/metrics", "/metrics/%2e%2e/exec", "proxy"},
      {"/metrics", "/metrics/a\\..\\..\\exec", "proxy"},
  };
  for (const auto& one : cases) {
    const Route route = ParseRoute("GET", one.path, {one.prefix});
    EXPECT_EQ(route.endpoint, Endpoint::kExtra) << one.path;
    EXPECT_EQ(absl::StrJoin(route.subresources, " "), one.subresources) << one.path;
  }
}

TEST(Routes, AnEmbeddersRouteReplacesOnlyTheStatsThatItCovers) {
  EXPECT_EQ(ParseRoute("GET", "/metrics", {"/metrics", "/"}).endpoint, Endpoint::kMetrics);
  EXPECT_EQ(ParseRoute("GET", "/metrics/resource", {"/metrics/cadvisor", "/stats"}).endpoint,
            Endpoint::kResourceMetrics);
  EXPECT_EQ(ParseRoute("PUT", "/stats/summary", {"/stats"}).verb, "update");
}

}  // namespace
}  // namespace mooring::kubelet
