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

}  // namespace
}  // namespace mooring::kubelet
