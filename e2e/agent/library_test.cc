// The public entry points when the process runs short of threads or descriptors. These tests need
// no cluster.
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/fs/files.h"
#include "base/fs/testing/temp_directory.h"
#include "base/thread/testing/latch.h"
#include "base/thread/testing/no_threads.h"
#include "base/util/descriptor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "mooring/agent.h"
#include "mooring/certificate_manager.h"
#include "mooring/pods_client.h"
#include "mooring/port_gate.h"

namespace mooring::kubelet {
namespace {

void Discard(const LogRecord& /*record*/) {}

// A port on loopback that is bound but not listening, so that it refuses every connection.
struct RefusingPort {
  RefusingPort() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    EXPECT_EQ(bind(bound.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(bound.get(), reinterpret_cast<sockaddr*>(&address), &size);
    port = ntohs(address.sin_port);
  }

  base::Descriptor bound{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  int port = 0;
};

class LibraryTest : public testing::Test {
 protected:
  LibraryTest() {
    EXPECT_TRUE(base::RealFiles()
                    ->Write(kubeconfig_,
                            absl::StrFormat(R"(
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:%d", insecure-skip-tls-verify: true}}]
users: [{name: u, user: {token: t}}]
)",
                                            server_.port),
                            0600)
                    .ok());
  }

  absl::StatusOr<std::unique_ptr<Agent>> NewAgent(Hooks hooks = {.log = Discard}) const {
    return Agent::Create({.node_name = "node",
                          .kubeconfig = kubeconfig_,
                          .root_dir = root_.path(),
                          .inspect_host = false,
                          .address = "127.0.0.1",
                          .port = 0,
                          .healthz_port = 0},
                         std::move(hooks));
  }

  // Starts and stops an Agent, a CertificateManager and a PortGate, and counts the failures.
  int CountFailures() const {
    const auto agent = NewAgent();
    const auto manager = CertificateManager::Start({.kubeconfig = kubeconfig_,
                                                    .directory = root_.path() + "/identity",
                                                    .signer_name = "example.com/signer",
                                                    .common_name = "name",
                                                    .log = Discard});
    const auto gate = PortGate::Start({.kubeconfig = kubeconfig_, .node_name = "node"});
    const std::array<bool, 3> started = {agent.ok() && (*agent)->Start().ok(), manager.ok(),
                                         gate.ok()};
    return static_cast<int>(std::ranges::count(started, false));
  }

  const RefusingPort server_;
  const base::TempDirectory root_;
  const std::string kubeconfig_ = root_.path() + "/kubeconfig";
};

TEST_F(LibraryTest, WithoutThreadsEveryStartFailsWithAnError) {
  EXPECT_EQ(CountFailures(), 0);
  const base::NoThreads no_threads;
  EXPECT_EQ(CountFailures(), 3);
  EXPECT_TRUE(absl::IsResourceExhausted(NewAgent().status()));
}

TEST_F(LibraryTest, NoLimitOnDescriptorsMakesAnEntryPointThrow) {
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  int failures = 0;
  for (rlim_t allowed = 0; allowed <= 64; ++allowed) {
    const rlimit few{.rlim_cur = allowed, .rlim_max = usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &few);
    EXPECT_NO_THROW(failures = CountFailures()) << allowed;
    setrlimit(RLIMIT_NOFILE, &usual);
    if (allowed == 0) EXPECT_EQ(failures, 3);
  }
  EXPECT_EQ(failures, 0);
}

TEST_F(LibraryTest, AHealthCheckAndTheLogHookMayBothStopTheAgent) {
  base::Latch in_check;
  base::Latch in_log;
  base::Latch check_returned;
  std::unique_ptr<Agent> agent;
  agent = NewAgent({.log = [&](const LogRecord&) {
            in_log.Open();
            in_check.Wait();
            agent->Stop();
          }}).value();
  const auto check = [&] {
    in_check.Open();
    in_log.Wait();
    agent->Stop();
    check_returned.Open();
    return absl::OkStatus();
  };
  ASSERT_TRUE(agent->AddHealthCheck("check", check).ok());
  ASSERT_TRUE(agent->Start().ok());
  EXPECT_TRUE(check_returned.Wait());
  EXPECT_TRUE(absl::IsCancelled(agent->WaitForReady()));
  agent->Stop();
}

TEST_F(LibraryTest, AnEmptyKubeconfigMeansTheServiceAccountWhateverTheEnvironmentSays) {
  unsetenv("KUBERNETES_SERVICE_HOST");
  setenv("KUBECONFIG", kubeconfig_.c_str(), 1);
  EXPECT_THAT(PortGate::Start({.node_name = "node"}).status().ToString(),
              testing::HasSubstr("KUBERNETES_SERVICE_HOST"));
  EXPECT_THAT(ListPods({.port = server_.port}).status().ToString(),
              testing::HasSubstr("KUBERNETES_SERVICE_HOST"));
  EXPECT_TRUE(PortGate::Start({.kubeconfig = "$KUBECONFIG", .node_name = "node"}).ok());
  unsetenv("KUBECONFIG");
}

TEST_F(LibraryTest, ListPodsRefusesToActAsAnotherUserThanTheKubeconfigAsksFor) {
  const std::string text = absl::StrReplaceAll(base::RealFiles()->Read(kubeconfig_).value(),
                                               {{"token: t", "token: t, as: other"}});
  ASSERT_TRUE(base::RealFiles()->Write(kubeconfig_, text, 0600).ok());
  EXPECT_THAT(ListPods({.kubeconfig = kubeconfig_, .port = server_.port}).status().ToString(),
              testing::HasSubstr("impersonates"));
}

}  // namespace
}  // namespace mooring::kubelet
