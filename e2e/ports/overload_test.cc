// The ports under floods, slow readers and tight limits on threads and descriptors.

#include <sys/resource.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <fstream>
#include <iostream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/config.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/http/socket_stream.h"
#include "base/http/tcp.h"
#include "base/tls/client_tls.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/raw_client.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "e2e/harness/task_limit.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

// A number from the process's /proc/PID/status, such as "Threads:".
int64_t ProcessStatus(Node& node, const std::string& field) {
  std::ifstream status(absl::StrCat("/proc/", node.process().pid(), "/status"));
  int64_t value = -1;
  for (std::string word; status >> word;) {
    if (word == field) status >> value;
  }
  return value;
}

int64_t RssMib(Node& node) { return ProcessStatus(node, "VmRSS:") / 1024; }

void SetDescriptorLimit(Node& node, rlim_t value) {
  rlimit limit{};
  ASSERT_EQ(prlimit(node.process().pid(), RLIMIT_NOFILE, nullptr, &limit), 0);
  limit.rlim_cur = value;
  ASSERT_EQ(prlimit(node.process().pid(), RLIMIT_NOFILE, &limit, nullptr), 0);
}

cluster::Endpoint WithoutCertificate(const Node& node) {
  cluster::Endpoint endpoint = node.SecureEndpoint();
  endpoint.client_file.clear();
  return endpoint;
}

// Clients that each send one new invalid token after another, until this is destroyed.
class TokenFlood {
 public:
  TokenFlood(const Node& node, int clients) : client_(WithoutCertificate(node)) {
    for (int i = 0; i < clients; ++i) threads_.emplace_back([this] { Run(); });
  }
  ~TokenFlood() {
    stopping_ = true;
    for (std::thread& thread : threads_) thread.join();
  }

  int sent() const { return sent_; }
  int refused() const { return refused_; }
  int admitted() const { return admitted_; }

 private:
  void Run() {
    for (int i = 0; i < 1000 && !stopping_; ++i) {
      const Reply reply =
          client_.Send({.path = "/pods",
                        .headers = {{"Authorization", absl::StrCat("Bearer guess-", ++sent_)}}});
      if (reply.status == 401) ++refused_;
      if (reply.ok()) ++admitted_;
    }
  }

  HttpClient client_;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sent_ = 0;
  std::atomic<int> refused_ = 0;
  std::atomic<int> admitted_ = 0;
  std::vector<std::thread> threads_;
};

STORY(Overload, AFloodOfInvalidTokensDisplacesNoAuthenticatedClient) {
  Relay relay;
  Node node("flooded", relay.url());
  // Nothing is cached, so every call needs its reviews while the flood lasts.
  node.flags["authentication-token-webhook-cache-ttl"] = "1ms";
  node.flags["authorization-webhook-cache-authorized-ttl"] = "1ms";
  node.Join();
  Apply("deploy/pods-reader.yaml");
  cluster::Endpoint reader = WithoutCertificate(node);
  reader.token = ServiceAccountToken("mooring-pods-reader");
  node.Await("the reader's role", [&] { return HttpClient(reader).Get("/pods").ok(); });

  relay.Slow(absl::Milliseconds(300));
  const TokenFlood flood(node, 300);
  node.Await("the flood", [&] { return flood.sent() >= 300 && flood.refused() > 0; });
  const auto expect_service = [&](int calls) {
    const absl::Time start = absl::Now();
    for (int i = 0; i < calls; ++i) {
      const Reply reply = TheCluster().admin().Get(node.path() + "/proxy/healthz");
      EXPECT_EQ(reply.status, 200) << reply.body;
    }
    std::cout << calls << " calls in a flood took " << absl::Now() - start << "\n";
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(node.Secure("/healthz").status, 200);
      EXPECT_EQ(HttpClient(reader).Get("/pods").status, 200);
    }
  };
  expect_service(20);
  // With systemd's default limit the flood no longer fits, and its connections displace each other.
  SetDescriptorLimit(node, 1024);
  const TokenFlood more(node, 20);
  expect_service(5);

  EXPECT_EQ(flood.admitted(), 0);
  EXPECT_LT(ProcessStatus(node, "Threads:"), 30);
  node.AwaitHeartbeat();
  node.AwaitNoWaits();
  node.Kill();  // This ends the requests that the flood still has queued.
}

STORY(Overload, WithALimitOf100TasksAnd150IdleConnectionsBothPortsServe) {
  Node node("cramped");
  StartWithTaskLimit(node, {MooringPath(), "run"}, 100);
  std::deque<RawClient> idle;
  for (int i = 0; i < 150; ++i) {
    idle.emplace_back(node.address(), node.port()).Send(i % 2 == 0 ? "" : "\x16\x03");
    idle.emplace_back("127.0.0.1", node.healthz_port()).Send(i % 2 == 0 ? "" : "GET /hea");
  }
  EXPECT_EQ(node.Secure("/healthz").body, "ok");
  EXPECT_TRUE(node.Healthz().ok());
  std::cout << "threads with 300 idle connections: " << ProcessStatus(node, "Threads:") << "\n";
  EXPECT_LT(ProcessStatus(node, "Threads:"), 30);
  node.Await("a healthy status",
             [&] { return Mooring({"status", "--root-dir", node.root_dir()}).code == 0; });
  EXPECT_EQ(node.Stop(), 0);
}

STORY(Overload, WithNoThreadToSpareAHandlerIsRefusedAndTheRestServes) {
  Node node("threadless");
  StartWithTaskLimit(node, {DataPath("examples/toy_runtime")}, 100);
  SetTaskLimit(node, 1);
  const Reply refused = node.Secure("/containerLogs/a/b/c");
  EXPECT_EQ(refused.status, 503);
  EXPECT_TRUE(Contains(refused.body, "thread"));
  EXPECT_TRUE(node.Secure("/metrics").ok());
  node.AwaitWait("PortNotServing");
  SetTaskLimit(node, 100);
  node.Await("the wait's end", [&] { return !absl::StrContains(node.Healthz().body, "PortNot"); });
  EXPECT_TRUE(Contains(node.Secure("/containerLogs/a/b/c").body, "no such container"));
}

STORY(Overload, WithNoDescriptorToSpareThePortSaysSoAndRecovers) {
  Node node("exhausted");
  node.Join();
  SetDescriptorLimit(node, 3);
  RawClient waiting("127.0.0.1", node.healthz_port());
  waiting.Send("GET /healthz HTTP/1.1\r\n\r\n");
  node.AwaitLog("PortNotServing");
  EXPECT_TRUE(node.Logged("LimitNOFILE"));
  SetDescriptorLimit(node, 1024);
  EXPECT_TRUE(Contains(waiting.ReadUntil("\r\n"), " 200 "));
  node.AwaitNoWaits();
  EXPECT_TRUE(node.Secure("/healthz").ok());
}

// Asks for /pods as the API server would, and reads only the start of the response.
std::unique_ptr<base::SocketStream> StartSlowReader(const Node& node) {
  const base::Deadline deadline = base::DeadlineIn(absl::Seconds(60));
  const std::string pem = ReadFile(TheCluster().kubelet_client_file());
  auto stream = std::make_unique<base::SocketStream>(
      Must(base::ConnectTcp(node.address(), node.port(), deadline)));
  Must(stream->Handshake(Must(base::NewTlsClient({.server_name = node.address(),
                                                  .verify = false,
                                                  .pair = Must(base::LoadKeyPair(pem, pem))})),
                         deadline));
  stream->Write("GET /pods HTTP/1.1\r\n\r\n", absl::Seconds(60));
  std::string start;
  stream->ReadInto(start, deadline);
  EXPECT_TRUE(absl::StartsWith(start, "HTTP/1.1 200")) << start.substr(0, 200);
  return stream;
}

STORY(Overload, SlowReadersOfALargePodListShareItAndItsMemoryIsGivenBack) {
  Node node("well-read");
  node.Join();
  for (int i = 0; i < 70; ++i) {
    Create("/api/v1/namespaces/default/pods",
           absl::Substitute(R"({"metadata":{"name":"large-$0","annotations":{"a":"$1"}},
      "spec":{"nodeName":"$2","automountServiceAccountToken":false,
              "containers":[{"name":"c","image":"none"}]}})",
                            i, std::string(250'000, 'x'), node.name()));
  }
  node.Await("the whole list", [&] { return node.Secure("/pods").body.size() > 17'500'000; });
  int64_t before = RssMib(node);
  node.Await("a steady size", [&] {
    before = RssMib(node);
    return Consistently([&] { return RssMib(node) >= before - 1; }, absl::Seconds(3));
  });

  std::vector<std::unique_ptr<base::SocketStream>> readers;
  for (int i = 0; i < 30; ++i) readers.push_back(StartSlowReader(node));
  const int64_t peak = RssMib(node);
  EXPECT_LT(peak, before + 60);
  EXPECT_TRUE(node.Secure("/healthz").ok());
  readers.clear();
#ifndef ABSL_HAVE_ADDRESS_SANITIZER  // Its allocator holds on to freed memory on purpose.
  EXPECT_TRUE(Eventually([&] { return RssMib(node) <= before + 4; }, absl::Seconds(30)));
#endif
  std::cout << "RSS in MiB: " << before << " before, " << peak << " with 30 slow readers, "
            << RssMib(node) << " after\n";
}

}  // namespace
}  // namespace mooring::e2e
