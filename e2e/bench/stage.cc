#include "e2e/bench/stage.h"

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "e2e/bench/report.h"

namespace mooring::bench {
namespace {

using cluster::AuditEvent;
using cluster::HttpClient;
using e2e::Node;
using e2e::TheCluster;

// The control plane gets this long to finish the work of the previous step.
constexpr absl::Duration kSettle = absl::Milliseconds(300);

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

}  // namespace

Stage::Stage()
    : approver_(e2e::Must(cluster::Process::Start(
          {{e2e::MooringPath(), "approve", "--kubeconfig", TheCluster().admin_kubeconfig(),
            "--provider-ip-prefixes=10.99.0.0/16"}}))) {
  e2e::Await("the approver", [this] { return absl::StrContains(approver_->err(), "Judging"); });
}

std::unique_ptr<Node> Stage::NewNode(const std::string& who, const std::string& server) const {
  static int count = 0;
  auto node = std::make_unique<Node>(absl::StrCat(who, "-", ++count), server);
  node->AutoApproveServing(false);
  node->flags["v"] = "0";
  node->config["containerRuntimeEndpoint"] = runtime_.endpoint();
  absl::SleepFor(kSettle);
  return node;
}

absl::Time Stage::Start(Node& node, const std::string& who) const {
  const absl::Time start = absl::Now();
  who == kKubelet ? node.StartKubelet(runtime_) : node.Start();
  return start;
}

absl::Time Answered(const cluster::AuditQuery& query,
                    const std::function<bool(const AuditEvent&)>& wanted) {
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

absl::Time Joined(const Node& node) {
  const absl::Time handshake = FirstHandshake(node);
  return std::max(handshake,
                  Answered({.user = node.user(), .verb = "write"}, [](const AuditEvent& write) {
                    return write.raw["requestObject"]["status"]["conditions"]
                               .Find("type", "Ready")["status"]
                               .str() == "True";
                  }));
}

std::string Built(const std::string& path) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../.." / path;
}

}  // namespace mooring::bench
