#include "e2e/bench/many_nodes.h"

#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/pki/keys.h"
#include "base/pki/testing/seeded_keys.h"
#include "e2e/harness/csrs.h"
#include "e2e/harness/harness.h"
#include "tools/cluster/authority.h"
#include "tools/cluster/namespace.h"

namespace mooring::bench {
namespace {

using cluster::Cluster;
using cluster::Json;
using cluster::Process;
using e2e::Must;

std::string Address(int index) { return absl::StrCat("10.1.", index / 256, ".", index % 256); }

// The Node has about 5 KiB, most of which the approver does not read.
std::string NodeBody(int index) {
  std::vector<std::string> images(
      30, absl::StrCat(R"({"sizeBytes":1,"names":["registry.example.com/team/image@sha256:)",
                       std::string(100, 'a'), "\"]}"));
  return absl::Substitute(
      R"({"metadata":{"name":"n$0"},"status":{"conditions":[{"type":"Ready","status":"False"}],"images":[$2],
      "addresses":[{"type":"InternalIP","address":"$1"},{"type":"Hostname","address":"n$0"},{"type":"InternalDNS","address":"n$0.cluster.example.com"}]}})",
      index, Address(index), absl::StrJoin(images, ","));
}

// Returns the time from the arrival of the request that creates a CSR to the end of its approval.
absl::Duration ApprovalTime(Cluster& cluster, int index) {
  const base::Names names{.common_name = absl::StrCat("system:node:n", index),
                          .organizations = {"system:nodes"},
                          .ip_addresses = {Address(index)}};
  const std::string name = absl::StrCat("csr-", index);
  cluster::HttpClient({.port = cluster.port(),
                       .ca_file = cluster.ca_file(),
                       .client_file = e2e::WriteFile(cluster.directory() + "/node.pem",
                                                     Must(cluster.authority().Issue(names)))})
      .Send({.method = "POST",
             .path = e2e::kCsrs,
             .body = e2e::NewCsr{Must(base::MakeCertificateRequest(names, *sim::KeyFromSeed(name))),
                                 name}
                         .ToJson()});
  absl::SleepFor(absl::Milliseconds(100));
  const auto request = [&](const char* verb) {
    const cluster::AuditQuery query{.verb = verb, .name = name};
    e2e::Await(name, [&] { return !cluster.Audit(query).empty(); });
    return cluster.Audit(query).front();
  };
  return request("update").answered - request("create").time;
}

// Files `count` CSRs that will be denied, as one node and as fast as the server takes them.
void Flood(Cluster& cluster, int count) {
  const base::Names names{.common_name = "system:node:flooder",
                          .organizations = {"system:nodes"},
                          .ip_addresses = {"127.0.0.1"}};
  cluster::HttpClient client(
      {.port = cluster.port(),
       .ca_file = cluster.ca_file(),
       .client_file = e2e::WriteFile(cluster.directory() + "/flooder.pem",
                                     Must(cluster.authority().Issue(names)))});
  const std::string body =
      e2e::NewCsr{Must(base::MakeCertificateRequest(names, *sim::KeyFromSeed("flood")))}.ToJson();
  for (int i = 0; i < count; ++i) client.Send({.method = "POST", .path = e2e::kCsrs, .body = body});
}

}  // namespace

void MeasureApprover(Report& report) {
  const auto cluster =
      Must(Cluster::Start({.controller_manager_flags = {"--node-monitor-period=1h"}}));
  const std::string pair =
      e2e::WriteFile(cluster->directory() + "/approver.pem",
                     Must(cluster->authority().Issue(
                         {.common_name = "approver", .organizations = {"system:masters"}})));
  const std::string kubeconfig = e2e::WriteFile(cluster->directory() + "/approver",
                                                cluster->Kubeconfig({.client_file = pair}));
  int made = 0;
  for (const int nodes : {1000, 10000}) {
    for (; made < nodes; ++made) Must(cluster->Call("POST", e2e::kNodes, NodeBody(made)));
    const auto approver = Must(Process::Start(
        {{e2e::MooringPath(), "approve", "--kubeconfig", kubeconfig, "--trust-node-status"}}));
    e2e::Await("the approver", [&] { return absl::StrContains(approver->err(), "Judging"); });
    const std::string with = absl::StrCat(" with ", nodes, " Nodes");
    for (int i = 1; i <= 50; ++i)
      report.Add("CSR creation to approval" + with, kMooring, ApprovalTime(*cluster, nodes - i));
    report.Add("approver's peak RSS" + with, "MiB", kMooring,
               ResidentMib(approver->pid(), "VmHWM"));
    if (nodes != 1000) continue;
    Flood(*cluster, 300);
    report.Add("CSR creation to approval behind 300 bad ones", kMooring, ApprovalTime(*cluster, 0));
  }
}

void MeasureFleet(int nodes, double rate, absl::Duration period, Report& report) {
  // At its default of 20 requests a second, the controller manager would set the pace.
  const auto cluster = Must(Cluster::Start(
      {.audit = false,
       .controller_manager_flags = {"--kube-api-qps=1000", "--kube-api-burst=1000"}}));
  const absl::Duration duration = absl::Seconds(nodes / rate + 10) + period;
  const cluster::Outcome outcome = Must(cluster::Run(
      {{e2e::MooringPath(), "fleet", "--bootstrap-kubeconfig",
        Must(cluster->NewBootstrapKubeconfig()), absl::StrCat("--nodes=", nodes),
        absl::StrCat("--rate=", rate), "--duration", absl::FormatDuration(duration), "-o", "json"}},
      2 * duration));
  std::cerr << cluster::Tail(outcome.err, 3) << "\n" << outcome.out;
  const Json summary = Json::Parse(outcome.out);
  const auto add = [&](const char* measure, const char* unit, const Json& value) {
    report.Add(absl::StrCat("fleet of ", nodes, ": ", measure), unit, kMooring,
               std::stod(value.Dump()));
  };
  add("Ready at the end", "", summary["ready"]);
  add("lapsed Leases", "", summary["lapsedLeases"]);
  add("time with all Ready", "s", summary["heldSeconds"]);
  add("median start to Ready", "s", summary["joinSeconds"]["ready"]["p50"]);
  add("longest heartbeat gap", "s", summary["heartbeatGapSeconds"]["max"]);
  add("added RSS a node", "KiB", summary["rssKibPerNode"]);
  add("CPU a node each minute", "ms", summary["cpuMsPerNodeMinute"]);
}

}  // namespace mooring::bench
