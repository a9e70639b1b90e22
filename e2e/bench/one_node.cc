#include "e2e/bench/one_node.h"

#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/pki/keys.h"
#include "base/pki/testing/seeded_keys.h"
#include "e2e/harness/containerd.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"

namespace mooring::bench {
namespace {

using cluster::AuditEvent;
using cluster::HttpClient;
using cluster::Json;
using e2e::Must;
using e2e::Node;
using e2e::TheCluster;

constexpr char kJoin[] = "exec to Ready and a verified handshake";
constexpr char kLease[] = "exec to first Lease";
// The control plane gets this long to finish the work of the previous step.
constexpr absl::Duration kSettle = absl::Seconds(2);

// The surroundings that Mooring and the kubelet share.
class Stage {
 public:
  Stage() {
    e2e::Await("the approver", [this] { return absl::StrContains(approver_->err(), "Judging"); });
  }

  std::unique_ptr<Node> NewNode(const std::string& who, const std::string& server = "") const {
    static int count = 0;
    auto node = std::make_unique<Node>(absl::StrCat(who, "-", ++count), server);
    node->AutoApproveServing(false);
    node->flags["v"] = "0";
    node->config["containerRuntimeEndpoint"] = runtime_.endpoint();
    absl::SleepFor(kSettle);
    return node;
  }

  absl::Time Start(Node& node, const std::string& who) const {
    const absl::Time start = absl::Now();
    who == kKubelet ? node.StartKubelet(runtime_) : node.Start();
    return start;
  }

 private:
  e2e::Containerd runtime_;
  std::unique_ptr<cluster::Process> approver_ = Must(cluster::Process::Start(
      {{e2e::MooringPath(), "approve", "--kubeconfig", TheCluster().admin_kubeconfig(),
        "--provider-ip-prefixes=10.99.0.0/16"}}));
};

// Returns when the server finished the first successful request of that kind, by its audit log.
absl::Time Answered(const cluster::AuditQuery& query,
                    const std::function<bool(const AuditEvent&)>& wanted = nullptr) {
  absl::Time time;
  absl::SleepFor(kSettle);  // Reading the log must not compete with what it measures.
  e2e::Await("a request for " + query.resource, [&] {
    return std::ranges::any_of(e2e::Audit(query), [&](const AuditEvent& event) {
      time = event.answered;
      return event.code / 100 == 2 && (!wanted || wanted(event));
    });
  });
  return time;
}

absl::Time FirstHandshake(const Node& node) {
  HttpClient client(
      {.address = node.address(), .port = node.port(), .ca_file = TheCluster().ca_file()});
  for (const absl::Time end = absl::Now() + absl::Minutes(1); absl::Now() < end;
       absl::SleepFor(absl::Milliseconds(1))) {
    // Handshakes that must fail would take CPU from the join.
    if (e2e::Exists(node.serving_file()) && client.Get("/healthz").status != 0) return absl::Now();
  }
  throw std::runtime_error(node.name() + " does not serve:\n" + node.Log());
}

// Shows how long each step of a join took.
void PrintTimeline(const Node& node, absl::Time start, absl::Time handshake) {
  const auto ms = [start](absl::Time time) { return absl::ToInt64Milliseconds(time - start); };
  std::string line;
  for (const AuditEvent& event : e2e::Audit({.since = start})) {
    if (event.time > start + absl::Milliseconds(200) || event.verb == "watch") continue;
    absl::StrAppend(&line, ms(event.time), "-", ms(event.answered), " ", event.verb, " ",
                    absl::StrReplaceAll(event.resource, {{"certificatesigningrequests", "csr"}}),
                    ", ");
  }
  std::cerr << node.name() << ", in ms: " << line << ms(handshake) << " handshake\n";
}

void Join(const Stage& stage, const std::string& who, Report& report) {
  const auto node = stage.NewNode(who);
  absl::Time start = stage.Start(*node, who);
  const absl::Time handshake = FirstHandshake(*node);
  const absl::Time ready =
      Answered({.user = node->user(), .verb = "write"}, [](const AuditEvent& write) {
        return write.raw["requestObject"]["status"]["conditions"]
                   .Find("type", "Ready")["status"]
                   .str() == "True";
      });
  report.Add(kJoin, who, std::max(ready, handshake) - start);
  if (who == kMooring) PrintTimeline(*node, start, handshake);
  report.Add(kLease, who,
             Answered({.user = node->user(), .verb = "write", .resource = "leases"}) - start);

  node->Stop();
  start = stage.Start(*node, who);
  report.Add("restart to first status write", who,
             Answered({.user = node->user(), .resource = "nodes/status", .since = start}) - start);

  node->Stop();
  node->flags["cloud-provider"] = "external";
  start = stage.Start(*node, who);
  Answered({.user = node->user(), .resource = "nodes/status", .since = start});
  start = absl::Now();
  node->SetAddresses({node->address(), "10.99.200.1"});
  report.Add("address change to CSR", who,
             Answered({.user = node->user(),
                       .verb = "create",
                       .resource = "certificatesigningrequests",
                       .since = start}) -
                 start);
  node->Stop();
  e2e::Delete(node->path());
}

std::string CsrBody(const base::Names& names, const base::Signer& key, const std::string& signer,
                    const std::string& usage) {
  return e2e::NewCsr{.request = Must(base::MakeCertificateRequest(names, key)),
                     .signer = signer,
                     .usages = {"digital signature", usage}}
      .ToJson();
}

std::string Obtain(HttpClient& client, const std::string& csr) {
  const Json filed =
      client.Send({.method = "POST", .path = e2e::kCsrs, .body = csr}).json()["metadata"];
  std::string pem;
  client.Send({.path = absl::StrCat(e2e::kCsrs, "?watch=true&fieldSelector=metadata.name%3D",
                                    filed["name"].str(),
                                    "&resourceVersion=", filed["resourceVersion"].str()),
               .on_line = [&](const std::string& line) {
                 absl::Base64Unescape(Json::Parse(line)["object"]["status"]["certificate"].str(),
                                      &pem);
                 return pem.empty();
               }});
  if (pem.empty()) throw std::runtime_error("the bare client got no certificate");
  return pem;
}

// Measures the least that a join can take: the same two CSRs and one Node, sent back to back, with
// keys and requests made beforehand.
absl::Duration Floor(const Stage& stage) {
  const auto node = stage.NewNode(kFloor);
  const auto key = sim::KeyFromSeed(node->name());
  base::Names names{.common_name = node->user(), .organizations = {"system:nodes"}};
  const std::string client_csr = CsrBody(names, *key, e2e::kClientSigner, "client auth");
  names.ip_addresses = {node->address()};
  const std::string serving_csr = CsrBody(names, *key, e2e::kServingSigner, "server auth");

  const absl::Time start = absl::Now();
  cluster::Endpoint endpoint{
      .port = TheCluster().port(), .ca_file = TheCluster().ca_file(), .token = node->token()};
  HttpClient bootstrap(endpoint);
  endpoint.token.clear();
  endpoint.client_file =
      e2e::WriteFile(node->client_file(), Obtain(bootstrap, client_csr) + key->StoredForm());
  HttpClient self(endpoint);
  self.Send(
      {.method = "POST",
       .path = e2e::kNodes,
       .body = absl::Substitute(
           R"({"metadata":{"name":"$0"},"status":{"addresses":[{"type":"InternalIP","address":"$1"}]}})",
           node->name(), node->address())});
  Obtain(self, serving_csr);
  const absl::Duration taken = absl::Now() - start;
  e2e::Delete(node->path());
  return taken;
}

// Counts requests by verb and resource, except for Events.
std::map<std::string, int> Requests(const Node& node, absl::Time since) {
  std::map<std::string, int> counts;
  for (const std::string& user : {node.bootstrap_user(), node.user()}) {
    for (const AuditEvent& event : e2e::Audit({.user = user, .since = since})) {
      if (event.resource != "events") ++counts[absl::StrCat(event.verb, " ", event.resource)];
    }
  }
  return counts;
}

void AddRequests(const std::string& measure, const std::string& who,
                 const std::map<std::string, int>& counts, Report& report) {
  int total = 0;
  for (const auto& [kind, count] : counts) total += count;
  report.Add(measure, "", who, total);
  std::cerr << who << ", " << measure << ": "
            << absl::StrJoin(counts, ", ", absl::PairFormatter(" x")) << "\n";
}

}  // namespace

void MeasureJoin(int runs, Report& report) {
  const Stage stage;
  Floor(stage);  // Warms the control plane.
  for (int run = 0; run < runs; ++run) {
    for (const char* who : {kMooring, kKubelet}) Join(stage, who, report);
    const absl::Duration floor = Floor(stage);
    for (const char* measure : {kJoin, kLease}) report.Add(measure, kFloor, floor);
  }
}

void MeasureIdle(absl::Duration period, Report& report) {
  const Stage stage;
  const std::string over = " over " + absl::FormatDuration(period);
  for (const std::string who : {kMooring, kKubelet}) {
    const auto node = stage.NewNode(who);
    const absl::Time start = stage.Start(*node, who);
    absl::SleepFor(absl::Seconds(30));
    AddRequests("API requests in the first 30 s", who, Requests(*node, start), report);
    node->AwaitServing();

    const int pid = node->process().pid();
    const absl::Time rest = absl::Now();
    const absl::Duration cpu = CpuTime(pid);
    absl::SleepFor(period);
    report.Add("idle CPU" + over, who, CpuTime(pid) - cpu);
    report.Add("idle RSS", "MiB", who, ResidentMib(pid));
    AddRequests("idle API requests" + over, who, Requests(*node, rest), report);
    node->Stop();
  }
}

void MeasureSoak(int rounds, Report& report) {
  const Stage stage;
  e2e::Relay relay;
  const auto node = stage.NewNode(kMooring, relay.url());
  node->Join();
  for (int round = 1; round <= rounds; ++round) {
    const cluster::Outcome outcome = e2e::Mooring(
        {"rotate", round % 2 == 0 ? "client" : "serving", "--root-dir", node->root_dir()});
    if (outcome.code != 0) throw std::runtime_error(outcome.err);
    relay.Cut();
    if (round == rounds / 10 || round == rounds / 2 || round == rounds) {
      report.Add(absl::StrCat("RSS after ", round, " rotations and reconnects"), "MiB", kMooring,
                 ResidentMib(node->process().pid()));
    }
  }
}

}  // namespace mooring::bench
