#include <atomic>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/thread/testing/latch.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "mooring/certificate_manager.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

STORY(Examples, TheSmallestNodeJoinsAndIsTheOneInTheReadme) {
  Node node("smallest");
  node.Start({DataPath("examples/minimal_node")});
  node.AwaitLog("smallest is Ready");
  node.AwaitServing();
  EXPECT_EQ(node.Object()["status"]["allocatable"]["example.com/widget"].str(), "4");
  EXPECT_TRUE(absl::StrContains(ReadFile(DataPath("README.md")),
                                ReadFile(DataPath("examples/minimal_node.cc"))));
}

STORY(Examples, TheGatewayJoinsItsDevicesAndNamesThemInItsLog) {
  const Node host("gateway");
  const auto gateway = Must(
      Process::Start({{DataPath("examples/many_nodes"), Must(TheCluster().NewBootstrapKubeconfig()),
                       host.directory(), host.address(), "--ports=" + TheCluster().ca_file(),
                       "sensor-a", "sensor-b"}}));
  Await("the devices",
        [&] { return absl::StrContains(gateway->err(), "All 2 devices are Ready"); });
  for (const std::string name : {"sensor-a", "sensor-b"}) {
    EXPECT_EQ(Csrs(name, kClientSigner).size(), 1U);
    cluster::Endpoint endpoint = host.SecureEndpoint();
    endpoint.port = static_cast<int>(
        Get(absl::StrCat(kNodes, "/", name))["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"]
            .integer());
    endpoint.ca_file.clear();  // The certificate is self-signed.
    Await("the device's port", [&] { return HttpClient(endpoint).Get("/healthz").ok(); });
    EXPECT_TRUE(Contains(gateway->err(), "agent=\"" + name + "\""));
  }
}

STORY(Examples, TheCertificateManagerAloneGetsAnIdentityThatTheApiServerAccepts) {
  const std::string directory = Must(cluster::NewDirectory("identity"));
  const auto daemon =
      Must(Process::Start({{DataPath("examples/rotating_identity"), TheCluster().admin_kubeconfig(),
                            directory, "system:node:daemon"}}));
  const std::string signer = "kubernetes.io/kube-apiserver-client";
  const std::string first =
      Sign(AwaitPendingCsr("daemon", signer),
           [](base::CertificateSpec& spec) { spec.not_after = absl::Now() + absl::Seconds(15); });
  const std::string file = directory + "/identity-current.pem";
  Await("the first certificate",
        [&] { return absl::StrContains(daemon->err(), "are in " + file); });

  Approve(AwaitPendingCsr("daemon", signer));
  Await("the second", [&] { return base::ToPem({Leaf(file)}) != first; });
  const Reply self =
      HttpClient(
          {.port = TheCluster().port(), .ca_file = TheCluster().ca_file(), .client_file = file})
          .Send({.method = "POST",
                 .path = "/apis/authentication.k8s.io/v1/selfsubjectreviews",
                 .body = "{}"});
  EXPECT_EQ(self.json()["status"]["userInfo"]["username"].str(), "system:node:daemon");
}

// Waits for a CSR to that signer with no answer yet.
Csr AwaitRequest(const std::string& signer) {
  Csr csr;
  Await("a CSR for " + signer, [&] {
    for (const Json& item :
         Get(absl::StrCat(kCsrs, "?fieldSelector=spec.signerName=", signer))["items"].items()) {
      if (!item["status"]["conditions"]) csr = {item["metadata"]["name"].str(), item};
    }
    return !csr.name.empty();
  });
  std::string pem;
  absl::Base64Unescape(csr.object["spec"]["request"].str(), &pem);
  csr.request = Must(base::ParseCertificateRequest(pem));
  return csr;
}

STORY(Examples, TheTlsServerRotatesUnderLoadWithNoFailedHandshake) {
  const int port = cluster::NewPort();
  const auto server =
      Must(Process::Start({{DataPath("examples/tls_server"), TheCluster().admin_kubeconfig(),
                            "example.com/tls", "127.0.0.1", absl::StrCat(port)}}));
  std::string issued = Sign(AwaitRequest("example.com/tls"));
  Await("the server", [&] { return absl::StrContains(server->err(), "listening"); });
  const auto get = [&] {
    return HttpClient({.port = port, .ca_file = TheCluster().ca_file()}).Get("/");
  };
  std::atomic<int> handshakes = 0, failures = 0;
  std::vector<std::jthread> clients;
  for (int i = 0; i < 4; ++i) {
    clients.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested() && ++handshakes < 1'000'000)
        failures += get().body == "ok\n" ? 0 : 1;
    });
  }
  for (int rotation = 0; rotation < 10; ++rotation) {
    server->Signal(SIGHUP);
    issued = Sign(AwaitRequest("example.com/tls"));
    const int before = handshakes;
    Await("the new certificate",
          [&] { return get().peer_certificate == issued && handshakes > before + 20; });
  }
  clients.clear();
  EXPECT_EQ(failures, 0) << "of " << handshakes;
}

STORY(CertificateManager, BootstrapsRenewsAsItselfChangesItsNamesAndFallsBackWhenRefused) {
  const std::string directory = Must(cluster::NewDirectory("self"));
  const std::string token = Must(TheCluster().NewToken(/*approved=*/false));
  const std::string binding = Must(TheCluster().Bind("system:node-bootstrapper", "User", "sensor"));
  base::Latch called, may_return;
  const auto manager = Must(CertificateManager::Start(
      {.kubeconfig = WriteFile(directory + "/bootstrap", TheCluster().Kubeconfig({.token = token})),
       .directory = directory,
       .signer_name = "example.com/self",
       .common_name = "sensor",
       .dns_names = {"a.example", "b.example"},
       .on_certificate =
           [&](const CertificateInfo&) {
             called.Open();
             may_return.Wait();
           },
       .renew_as_self = true}));
  const auto sign_as_asked_by = [&](const std::string& user) {
    const Csr csr = AwaitRequest("example.com/self");
    EXPECT_EQ(csr.object["spec"]["username"].str(), user);
    return Sign(csr);
  };
  const std::string bootstrapper = "system:bootstrap:" + token.substr(0, 6);
  const std::string first = sign_as_asked_by(bootstrapper);
  ASSERT_TRUE(called.Wait());
  EXPECT_FALSE(manager->WaitForCertificate(absl::ZeroDuration()).ok())
      << "the callback has not returned";
  may_return.Open();
  const Identity identity = Must(manager->WaitForIdentity(absl::Seconds(90)));
  EXPECT_EQ(identity.certificate.chain_pem, first);
  EXPECT_TRUE(base::LoadKeyPair(first, identity.key_pem).ok());

  EXPECT_TRUE(absl::IsInvalidArgument(manager->SetNames({}, {"no address"})));
  Must(manager->SetNames({"b.example"}, {}));
  EXPECT_FALSE(manager->WaitForCertificate(absl::ZeroDuration()).ok());
  sign_as_asked_by("sensor");
  EXPECT_EQ(Must(manager->WaitForCertificate(absl::Seconds(90))).dns_names,
            std::vector<std::string>{"b.example"});

  Delete(binding);
  Await("the permission to end",
        [] { return Kubectl({"auth", "can-i", "create", "csr", "--as=sensor"}).code != 0; });
  manager->Rotate();
  sign_as_asked_by(bootstrapper);
}

}  // namespace
}  // namespace mooring::e2e
