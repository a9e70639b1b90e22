#include "e2e/bench/many_pods.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "e2e/bench/stage.h"
#include "e2e/harness/node.h"

namespace mooring::bench {
namespace {

// Counts the pods that a field selector matches, but only as far as one.
bool AnyPod(const std::string& pods, const std::string& selector) {
  return !e2e::Get(absl::StrCat(pods, "?limit=1&fieldSelector=", selector))["items"]
              .items()
              .empty();
}

absl::Duration LongestHeartbeatGap(const e2e::Node& node, absl::Time since) {
  absl::Duration longest;
  const std::vector<cluster::AuditEvent> beats =
      e2e::Audit({.user = node.user(), .verb = "write", .resource = "leases", .since = since});
  for (size_t i = 1; i < beats.size(); ++i)
    longest = std::max(longest, beats[i].time - beats[i - 1].time);
  return longest;
}

}  // namespace

void MeasurePods(int count, Report& report) {
  const std::string name = absl::StrCat("pods-", count);
  const std::string space = "/api/v1/namespaces/" + name;
  const std::string pods = space + "/pods";
  const std::vector<std::string> program = {Built("e2e/bench/instant_runtime")};
  e2e::Node node(name);
  node.flags["persist-pods"] = "true";
  node.flags["v"] = "0";
  node.config["nodeLeaseDurationSeconds"] = "8";  // A heartbeat is due every 2 s.
  node.Start(program);
  node.AwaitServing();
  const double idle = ResidentMib(node.process().pid());
  node.Kill();

  e2e::Create("/api/v1/namespaces", absl::Substitute(R"({"metadata":{"name":"$0"}})", name));
  e2e::Await("the service account", [&] { return !!e2e::Get(space + "/serviceaccounts/default"); });
  for (int i = 0; i < count; ++i) {
    e2e::Create(space + "/configmaps",
                absl::Substitute(R"({"metadata":{"name":"p$0"},"data":{"K":"v"}})", i));
    e2e::Create(pods, absl::Substitute(R"({"metadata":{"name":"p$0"},"spec":{"nodeName":"$1",
        "automountServiceAccountToken":false,"containers":[{"name":"c","image":"none",
        "envFrom":[{"configMapRef":{"name":"p$0"}}]}]}})",
                                       i, name));
  }

  const std::string with = absl::StrCat(count, " pods: ");
  const absl::Time start = absl::Now();
  node.Start(program);
  const auto await_none = [&](const std::string& selector) {
    node.Await(
        "the pods",
        [&] {
          absl::SleepFor(
              absl::Milliseconds(count / 2));  // Each poll makes the server read every pod.
          return !AnyPod(pods, selector);
        },
        absl::Minutes(10));
  };
  const auto last_write = [&](const std::string& verb, const std::string& resource) {
    return e2e::Audit({.user = node.user(), .verb = verb, .resource = resource}).back().answered;
  };
  await_none("status.phase!=Running");
  report.Add(with + "start to all Running", kMooring, last_write("patch", "pods/status") - start);
  report.Add(with + "added RSS", "MiB", kMooring, ResidentMib(node.process().pid()) - idle);
  const absl::Time deletion = absl::Now();
  for (int i = 0; i < count; ++i) e2e::Delete(absl::StrCat(pods, "/p", i));
  await_none("");
  report.Add(with + "deletion of all", kMooring, last_write("delete", "pods") - deletion);
  report.Add(with + "CPU for both", kMooring, CpuTime(node.process().pid()));
  node.AwaitHeartbeat();
  node.AwaitHeartbeat();
  report.Add(with + "longest gap between heartbeats that are due every 2 s", kMooring,
             LongestHeartbeatGap(node, start));
}

}  // namespace mooring::bench
