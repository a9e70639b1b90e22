// Links with a long round trip or little bandwidth, and name look-ups that never end.

#include <sys/stat.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"
#include "kube/session/session.h"

namespace mooring::e2e {
namespace {

std::vector<AuditEvent> Heartbeats(const Node& node, absl::Time since) {
  return Audit({.user = node.user(), .verb = "write", .resource = "leases", .since = since});
}

// Makes the Node about 250 kB, and different each time.
void Inflate(const Node& node, char filler) {
  Patch(node.path(), absl::StrCat(R"({"metadata":{"annotations":{"ballast":")",
                                  std::string(250'000, filler), R"("}}})"));
}

STORY(SlowLink, AtThreeSecondsAndTwoKilobytesANodeIsReadyWithinAMinute) {
  Relay relay;
  relay.Slow(absl::Seconds(3), 2000);
  Node node("satellite", relay.url());
  const absl::Time start = absl::Now();
  node.Start();
  node.AwaitReady();
  std::cout << "Ready after " << absl::Now() - start << "\n";
  EXPECT_LT(absl::Now() - start, absl::Seconds(60));
  node.AwaitServing();
  node.AwaitHeartbeat();
  node.AwaitNoWaits();
  EXPECT_EQ(Audit({.user = node.bootstrap_user(), .verb = "create"}).size(), 1U);
  for (const char* text : {"ApiServer", "LeaseNotRenewed"}) {
    EXPECT_FALSE(node.Logged(text)) << text;
  }
}

STORY(SlowLink, AHeartbeatDoesNotQueueBehindLargeReplies) {
  Relay relay;
  Node node("heavy", relay.url());
  node.config["nodeLeaseDurationSeconds"] = "20";
  node.config["nodeStatusReportFrequency"] = "10s";
  node.Join();
  const int connections = relay.connections();
  relay.Slow(absl::Milliseconds(100), 20'000);
  const absl::Time start = absl::Now();
  // The watch alone now has 50 s of data to deliver, and each report adds 25 s.
  for (const char filler : {'a', 'b', 'c', 'd'}) Inflate(node, filler);
  node.Await("ten heartbeats", [&] { return Heartbeats(node, start).size() >= 10; });

  absl::Time previous = start;
  absl::Duration longest;
  for (const AuditEvent& heartbeat : Heartbeats(node, start)) {
    longest = std::max(longest, heartbeat.time - previous);
    previous = heartbeat.time;
    EXPECT_EQ(heartbeat.code, 200);
  }
  std::cout << "The longest gap between heartbeats that are due every 5 s was " << longest << "\n";
  // One copy of the Node takes 12.5 s.
  EXPECT_LT(longest, absl::Seconds(12));
  EXPECT_EQ(relay.connections(), connections);
}

STORY(SlowLink, ALargeNodeIsReadToTheEndAfterARestart) {
  Relay relay;
  Node node("heavy-restart", relay.url());
  node.Join();
  node.Stop();
  Inflate(node, 'a');
  relay.Slow(absl::Milliseconds(100), 20'000);
  const int connections = relay.connections();
  node.Rejoin();
  EXPECT_EQ(relay.connections(), connections + 1);
}

STORY(SlowLink, ALinkThatTurnsSlowKeepsItsConnection) {
  Relay relay;
  Node node("roaming", relay.url());
  node.Join();
  const int connections = relay.connections();
  relay.Slow(absl::Seconds(5), 2000);
  for (int i = 0; i < 3; ++i) node.AwaitHeartbeat();
  EXPECT_EQ(relay.connections(), connections);
  node.AwaitNoWaits();
}

STORY(SlowLink, ALargeUploadFinishesAndASmallRequestOvertakesIt) {
  Relay relay;
  const std::string kubeconfig =
      WriteFile(TheCluster().directory() + "/uploader.kubeconfig",
                TheCluster().Kubeconfig({.client_file = ClientFile("uploader", {"system:masters"}),
                                         .server = relay.url()}));
  const auto session = Must(kube::Session::Open(kubeconfig, base::Logger()));
  const kube::Request small{.target = "/version", .accept = std::string(kube::kJson)};
  Must(session->Call(small));
  relay.Slow(absl::Milliseconds(100), 4000);
  // This takes 25 s, which is far beyond the timeouts of a request and of a ping.
  auto upload = std::async(std::launch::async, [&] {
    return session->Call(
        {.method = "POST",
         .target = "/api/v1/namespaces/default/configmaps",
         .body = absl::StrCat(R"({"metadata":{"name":"upload"},"data":{"a":")",
                              std::string(100'000, 'x'), R"("}})"),
         .content_type = std::string(kube::kJson),
         .accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"});
  });
  int overtook = 0;
  while (overtook < 3 && session->Call(small).ok() &&
         !Get("/api/v1/namespaces/default/configmaps/upload")) {
    ++overtook;
  }
  Must(upload.get());
  EXPECT_EQ(overtook, 3);
  EXPECT_EQ(relay.connections(), 1);
}

STORY(HungLookUp, ItIsNamedAndHoldsOneThread) {
  Node node("unresolved", absl::StrCat("https://api.test:", TheCluster().port()));
  // The resolver blocks when it opens a pipe that has no writer.
  const std::string hosts = node.directory() + "/hosts";
  ASSERT_EQ(mkfifo(hosts.c_str(), 0600), 0);
  node.machine.mounts["/etc/hosts"] = hosts;
  node.Start();
  node.AwaitWait("ApiServerNameNotResolved");
  EXPECT_TRUE(Contains(node.Healthz().body, "looking up the name timed out"));
  const auto threads = [&] {
    return ListDirectory(absl::StrCat("/proc/", node.process().pid(), "/task")).size();
  };
  // The dialer starts six more rounds meanwhile. Other work may briefly need a thread or two.
  const size_t before = threads();
  EXPECT_TRUE(Consistently([&] { return threads() <= before + 2; }, absl::Seconds(30)));
  EXPECT_EQ(node.Stop(), 0);
}

}  // namespace
}  // namespace mooring::e2e
