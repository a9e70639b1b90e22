#include "e2e/bench/one_node.h"

#include <algorithm>
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/pki/keys.h"
#include "base/pki/testing/seeded_keys.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"
#include "e2e/keys/emulators.h"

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

// Shows how long each step of a join took.
void PrintTimeline(const Node& node, absl::Time start, absl::Time end) {
  const auto ms = [start](absl::Time time) { return absl::ToInt64Milliseconds(time - start); };
  std::string line;
  for (const AuditEvent& event : e2e::Audit({.since = start})) {
    if (event.time > end) continue;
    absl::StrAppend(&line, ms(event.time), "-", ms(event.answered), " ", event.verb, " ",
                    absl::StrReplaceAll(event.resource, {{"certificatesigningrequests", "csr"}}),
                    ", ");
  }
  std::cerr << node.name() << ", in ms: " << line << ms(end) << " joined\n";
}

// Divides a join at the requests that the floor makes too.
void AddSteps(const Node& node, const std::string& who, absl::Time start, absl::Time end,
              Report& report) {
  const auto first = [start](const std::string& user, const std::string& resource) {
    const cluster::AuditQuery query{.user = user, .resource = resource, .since = start};
    e2e::Await("a request of " + user, [&] { return !e2e::Audit(query).empty(); });
    return std::ranges::min(e2e::Audit(query), {}, &AuditEvent::time).time;
  };
  const std::pair<const char*, absl::Time> steps[] = {
      {"step 1, until the client CSR arrives", first(node.bootstrap_user(), "")},
      {"step 2, until the first request as the node", first(node.user(), "")},
      {"step 3, until the serving CSR arrives", first(node.user(), "certificatesigningrequests")},
      {"step 4, until the end", end}};
  for (const auto& [step, time] : steps) report.Add(step, who, time - std::exchange(start, time));
}

void Join(const Stage& stage, const std::string& who, Report& report) {
  const auto node = stage.NewNode(who);
  absl::Time start = stage.Start(*node, who);
  const absl::Time joined = Joined(*node);
  report.Add(kJoin, who, joined - start);
  if (who == kMooring) {
    PrintTimeline(*node, start, joined);
    AddSteps(*node, who, start, joined, report);
  }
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

absl::Duration JoinWithTpm(const Stage& stage) {
  e2e::SoftwareTpm tpm(Must(cluster::NewDirectory("tpm")));
  Must(tpm.Start());
  const auto node = stage.NewNode(kMooring);
  node->flags["key-store"] = tpm.key_store();
  const absl::Time start = stage.Start(*node, kMooring);
  const absl::Duration taken = Joined(*node) - start;
  node->Stop();
  e2e::Delete(node->path());
  return taken;
}

// Notes how many bytes a relay has carried at each moment.
class ByteLog {
 public:
  explicit ByteLog(const e2e::Relay& relay)
      : thread_([this, &relay](const std::stop_token& stop) {
          for (; !stop.stop_requested(); absl::SleepFor(absl::Milliseconds(5)))
            samples_[absl::Now()] = relay.bytes();
        }) {}

  // Ends the log, and returns the count at that time.
  size_t At(absl::Time time) {
    thread_ = {};
    return std::prev(samples_.upper_bound(time))->second;
  }

 private:
  std::map<absl::Time, size_t> samples_;
  std::jthread thread_;
};

void JoinOverLink(const Stage& stage, const std::string& who, Report& report) {
  constexpr absl::Duration kRoundTrip = absl::Milliseconds(300);
  e2e::Relay relay;
  relay.Slow(kRoundTrip);
  const auto node = stage.NewNode(who, relay.url());
  ByteLog bytes(relay);
  absl::Time start = stage.Start(*node, who);
  const absl::Time joined = Joined(*node);
  report.Add("join at a 300 ms round trip", "round trips", who,
             absl::FDivDuration(joined - start, kRoundTrip));
  if (who == kMooring) PrintTimeline(*node, start, joined);
  // The replies to the last requests count too.
  report.Add("TLS bytes to join", "kB", who, bytes.At(joined + absl::Milliseconds(20)) / 1e3);

  node->Stop();
  start = stage.Start(*node, who);
  const absl::Time reported =
      Answered({.user = node->user(), .resource = "nodes/status", .since = start + kRoundTrip});
  report.Add("restart to first report at a 300 ms round trip", "round trips", who,
             absl::FDivDuration(reported - start, kRoundTrip));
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
void MeasureFloor(const Stage& stage, Report& report) {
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
  const absl::Time end = absl::Now();
  for (const char* measure : {kJoin, kLease}) report.Add(measure, kFloor, end - start);
  AddSteps(*node, kFloor, start, end, report);
  e2e::Delete(node->path());
}

}  // namespace

void MeasureJoin(const Programs& programs, int runs, Report& report) {
  const Stage stage;
  Report warm_up;
  MeasureFloor(stage, warm_up);
  for (int run = 0; run < runs; ++run) {
    for (const std::string& who : programs) Join(stage, who, report);
    report.Add("the same join with keys in swtpm", kMooring, JoinWithTpm(stage));
    MeasureFloor(stage, report);
  }
}

void MeasureLink(const Programs& programs, int runs, Report& report) {
  const Stage stage;
  for (int run = 0; run < runs; ++run) {
    for (const std::string& who : programs) JoinOverLink(stage, who, report);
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
