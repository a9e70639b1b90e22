// Holds the real program against the lists of what 0.1.0 offers. With MOORING_PROGRAM set to a
// build of 0.1.0, the same tests check the lists themselves.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/fs/files.h"
#include "e2e/compatibility/release.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "gmock/gmock.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

using release::List;
using release::Row;

void ExpectRoutes(const std::string& port, const cluster::Endpoint& endpoint) {
  HttpClient client(endpoint);
  for (const Row& row : List("routes.txt")) {
    if (row[0] != port) continue;
    const Reply reply = client.Send({.method = row[1], .path = row[2]});
    EXPECT_EQ(reply.status, std::stoi(row[3]))
        << port << " " << row[1] << " " << row[2] << ": " << reply.body;
  }
}

void ExpectMetrics(const std::string& program, const std::string& text) {
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  for (const Row& row : List("metrics.txt")) {
    if (row[0] != program) continue;
    EXPECT_THAT(lines, testing::Contains(absl::StrCat("# TYPE ", row[1], " ", row[2])));
    for (size_t i = 3; i < row.size(); ++i) {
      EXPECT_THAT(lines, testing::Contains(testing::AllOf(testing::StartsWith(row[1] + "{"),
                                                          testing::HasSubstr(row[i] + "=\""))));
    }
  }
}

void ExpectStatusFields(const Json& status) {
  for (const Row& row : List("status_fields.txt")) {
    EXPECT_THAT(status.keys(), testing::Contains(row[0]));
    const Json field = status[row[0]];
    const Json object = field.items().empty() ? field : field.items().front();
    EXPECT_THAT(object.keys(), testing::IsSupersetOf(row.begin() + 1, row.end())) << row[0];
  }
}

STORY(Release, EveryCommandStillTakesEachOfItsFlags) {
  std::map<std::string, std::vector<std::string>> lines;
  for (const Row& row : List("flags.txt")) {
    std::vector<std::string>& line = lines.try_emplace(row[0], Row{row[0]}).first->second;
    line.insert(line.end(), row.begin() + 1, row.end());
  }
  for (auto& [command, line] : lines) {
    // A command stops at the first flag that it refuses, which must be the first of these two.
    line.insert(line.end(), {"--first-unknown", "--second-unknown"});
    const Outcome outcome = Mooring(line);
    EXPECT_EQ(outcome.code, 2) << command;
    EXPECT_TRUE(Contains(outcome.err, "--first-unknown")) << command;
    EXPECT_FALSE(Contains(outcome.err, "--second-unknown")) << command;
    EXPECT_EQ(Mooring({command, "--help"}).code, 0) << command;
  }
  EXPECT_TRUE(absl::StartsWith(Mooring({"--version"}).out, "mooring "));
}

STORY(Release, ANodeKeepsItsRoutesMetricsLabelsAndStatusFields) {
  Node node("released");
  const int read_only_port = cluster::NewPort();
  node.config["readOnlyPort"] = absl::StrCat(read_only_port);
  node.Join();
  node.AwaitHeartbeat();
  ExpectRoutes("secure", node.SecureEndpoint());
  ExpectRoutes("healthz", {.port = node.healthz_port(), .tls = false});
  ExpectRoutes("read-only", {.port = read_only_port, .tls = false});

  const Json object = node.Object();
  for (const Row& row : List("node_labels.txt")) {
    const Json found = row[0] == "condition" ? object["status"]["conditions"].Find("type", row[1])
                                             : object["metadata"][row[0] + "s"][row[1]];
    EXPECT_TRUE(found) << row[0] << " " << row[1];
  }

  // Some metrics and fields appear only while there is a wait.
  node.AutoApproveServing(false);
  Mooring({"rotate", "serving", "--root-dir", node.root_dir(), "--timeout=1ms"});
  node.AwaitWait("CsrPending");
  ExpectMetrics("node", node.Secure("/metrics").body);
  ExpectStatusFields(
      Json::Parse(Mooring({"status", "--root-dir", node.root_dir(), "-o", "json"}).out));
}

STORY(Release, TheApproverKeepsItsRoutesAndMetrics) {
  Node node("judged");
  node.AutoApproveServing(false);
  node.Start();
  const cluster::Endpoint endpoint{.port = cluster::NewPort(), .tls = false};
  // A dry run leaves the CSRs of the other stories alone.
  const std::unique_ptr<Process> approver = Must(
      Process::Start({.argv = {MooringPath(), "approve", "--trust-node-status", "--dry-run",
                               "--kubeconfig", TheCluster().admin_kubeconfig(),
                               absl::StrCat("--metrics-bind-address=127.0.0.1:", endpoint.port)}}));
  HttpClient client(endpoint);
  Await("a verdict", [&] {
    return client.Get("/readyz").ok() && absl::StrContains(client.Get("/metrics").body, "verdict=");
  });
  ExpectRoutes("approver", endpoint);
  ExpectMetrics("approver", client.Get("/metrics").body);
}

STORY(Release, TheProgramReadsTheReleasesDirectory) {
  Node node("upgraded");
  Must(release::InstallStoredFiles("worker-1", *base::RealFiles(), node.root_dir()));
  const Json status =
      Json::Parse(Mooring({"status", "--root-dir", node.root_dir(), "-o", "json"}).out);
  EXPECT_EQ(status["nodeName"].str(), "worker-1");
  EXPECT_EQ(status["clientCertificate"]["notAfter"].str(), "2027-12-29T02:32:44Z");
  EXPECT_EQ(status["servingCertificate"]["ipAddresses"].Dump(), R"(["10.99.1.2"])");

  // The certificates are from another cluster, so only the reports can be used here.
  node.flags["cert-dir"] = node.directory() + "/pki";
  node.Start();
  node.Await("the saved reports", [&] {
    return node.Condition("GpuHot")["message"].str() == "61 C" &&
           node.Condition("DiskSlow")["reason"].str() == "ReporterSilent";
  });
  EXPECT_EQ(node.Object()["status"]["capacity"]["example.com/gpu"].str(), "2");
  EXPECT_FALSE(node.Ready());
}

}  // namespace
}  // namespace mooring::e2e
