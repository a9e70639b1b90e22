#include "e2e/bench/many_nodes.h"

#include <algorithm>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/pki/keys.h"
#include "base/pki/testing/seeded_keys.h"
#include "certmgr/csr/csr.h"
#include "certmgr/machine/evidence.h"
#include "e2e/bench/stage.h"
#include "e2e/harness/csrs.h"
#include "e2e/harness/harness.h"
#include "kube/api/api.h"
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

// The audit log omits the administrator, so the approver needs a user of its own.
std::string ApproverKubeconfig(Cluster& cluster) {
  const std::string pair =
      e2e::WriteFile(cluster.directory() + "/approver.pem",
                     Must(cluster.authority().Issue(
                         {.common_name = "approver", .organizations = {"system:masters"}})));
  return e2e::WriteFile(cluster.directory() + "/approver",
                        cluster.Kubeconfig({.client_file = pair}));
}

// At its default of 20 requests a second, the controller manager would set the pace.
std::unique_ptr<Cluster> StartFastCluster(bool audit) {
  return Must(Cluster::Start(
      {.audit = audit,
       .controller_manager_flags = {"--kube-api-qps=1000", "--kube-api-burst=1000"}}));
}

// Returns the body that files a client CSR with evidence from that machine key.
std::string MachineCsr(const std::string& name, const base::Signer& machine_key) {
  api::Csr csr = Must(certmgr::CsrTemplate{certmgr::ClientPurpose(), certmgr::NodeNames(name),
                                           sim::KeyFromSeed("client " + name)}
                          .ToCsr());
  (*csr.mutable_metadata()->mutable_annotations())[certmgr::kEvidenceAnnotation] =
      Must(certmgr::Evidence::Sign(csr, machine_key, {}, absl::Now())).Format();
  return kube::Encode(kube::kCsrs, csr);
}

}  // namespace

void MeasureMachines(int machines, Report& report) {
  constexpr int kClients = 8;
  const auto cluster = StartFastCluster(true);
  std::string list;
  std::vector<std::string> csrs;
  for (int i = 0; i < machines; ++i) {
    const std::string name = absl::StrCat("machine-", i);
    const auto key = sim::KeyFromSeed(name);
    absl::StrAppend(&list, certmgr::MachineLine(name, key->public_key()), "\n");
    csrs.push_back(MachineCsr(name, *key));
  }
  const cluster::Endpoint endpoint{.port = cluster->port(),
                                   .ca_file = cluster->ca_file(),
                                   .token = Must(cluster->NewToken(false))};
  const auto approver = Must(Process::Start(
      {{e2e::MooringPath(), "approve", "--kubeconfig", ApproverKubeconfig(*cluster), "--machines",
        e2e::WriteFile(cluster->directory() + "/machines.yaml", list)}}));
  e2e::Await("the approver", [&] { return absl::StrContains(approver->err(), "Judging"); });

  const absl::Time start = absl::Now();
  std::vector<std::jthread> clients;
  clients.reserve(kClients);
  for (int first = 0; first < kClients; ++first) {
    clients.emplace_back([&, first] {
      cluster::HttpClient client(endpoint);
      for (int i = first; i < machines; i += kClients)
        client.Send({.method = "POST",
                     .path = e2e::kCsrs,
                     .body = csrs[i],
                     .headers = {{"Content-Type", std::string(kube::kProtobuf)}}});
    });
  }
  clients.clear();
  std::vector<cluster::AuditEvent> approvals;
  e2e::Await("the approvals", [&] {
    absl::SleepFor(absl::Seconds(2));
    approvals =
        cluster->Audit({.user = "approver", .resource = "certificatesigningrequests/approval"});
    return std::ranges::count(approvals, 200, &cluster::AuditEvent::code) >= machines;
  });
  report.Add(absl::StrCat("approvals a second when ", machines, " enrolled machines return"), "",
             kMooring, machines / absl::ToDoubleSeconds(approvals.back().answered - start));
}

void MeasureGateway(int devices, bool ports, absl::Duration period, Report& report) {
  const auto cluster = StartFastCluster(false);
  const auto run = [&](const std::string& prefix, int count) {
    std::vector<std::string> argv = {"prlimit",
                                     absl::StrCat("--nofile=", 8 * count + 64),
                                     Built("examples/many_nodes"),
                                     Must(cluster->NewBootstrapKubeconfig()),
                                     Must(cluster::NewDirectory("gateway")),
                                     "127.0.0.1"};
    if (ports) argv.push_back("--ports=" + cluster->ca_file());
    for (int i = 0; i < count; ++i) argv.push_back(absl::StrCat(prefix, i));
    std::unique_ptr<Process> gateway = Must(Process::Start({argv}));
    e2e::Await(
        "the devices",
        [&] {
          if (!gateway->Running()) throw std::runtime_error(cluster::Tail(gateway->err(), 5));
          absl::SleepFor(absl::Milliseconds(500));
          return absl::StrContains(gateway->err(), "devices are Ready");
        },
        absl::Minutes(10));
    return gateway;
  };
  const auto one = run("alone-", 1);
  const auto many = run("device-", devices);
  const absl::Duration cpu = CpuTime(many->pid());
  absl::SleepFor(period);
  const std::string with = absl::StrCat("gateway of ", devices, ports ? " with ports: " : ": ");
  report.Add(with + "added RSS a device", "KiB", kMooring,
             (ResidentMib(many->pid()) - ResidentMib(one->pid())) * 1024 / (devices - 1));
  report.Add(with + "CPU a device each minute", kMooring,
             (CpuTime(many->pid()) - cpu) / absl::ToDoubleMinutes(period) / devices);
  report.Add(with + "threads", "", kMooring, ProcessStatus(many->pid(), "Threads"));
  report.Add(with + "threads with one device", "", kMooring, ProcessStatus(one->pid(), "Threads"));
}

void MeasureApprover(int least_nodes, bool quick, Report& report) {
  const auto cluster =
      Must(Cluster::Start({.controller_manager_flags = {"--node-monitor-period=1h"}}));
  const std::string kubeconfig = ApproverKubeconfig(*cluster);
  int made = 0;
  for (const int nodes : {least_nodes, 10 * least_nodes}) {
    for (; made < nodes; ++made) Must(cluster->Call("POST", e2e::kNodes, NodeBody(made)));
    const auto approver = Must(Process::Start(
        {{e2e::MooringPath(), "approve", "--kubeconfig", kubeconfig, "--trust-node-status"}}));
    e2e::Await("the approver", [&] { return absl::StrContains(approver->err(), "Judging"); });
    const std::string with = absl::StrCat(" with ", nodes, " Nodes");
    for (int i = 1; i <= 50; ++i)
      report.Add("CSR creation to approval" + with, kMooring, ApprovalTime(*cluster, nodes - i));
    report.Add("approver's peak RSS" + with, "MiB", kMooring,
               ResidentMib(approver->pid(), "VmHWM"));
    if (nodes != least_nodes) continue;
    Flood(*cluster, 300);
    report.Add("CSR creation to approval behind 300 bad ones", kMooring, ApprovalTime(*cluster, 0));
    if (quick) return;
  }
}

void MeasureFleet(int nodes, double rate, absl::Duration period, Report& report) {
  const auto cluster = StartFastCluster(false);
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
