// The secure port, the plain ports and the pods client. e2e/ports has the tests of overload.

#include <unistd.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/http/socket_stream.h"
#include "base/http/tcp.h"
#include "base/pki/testing/test_certificates.h"
#include "base/tls/client_tls.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/raw_client.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"
#include "tools/cluster/authority.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

Reply As(const Node& node, const std::string& client_file, const std::string& token,
         const std::string& path) {
  cluster::Endpoint endpoint = node.SecureEndpoint();
  endpoint.client_file = client_file;
  endpoint.token = token;
  return HttpClient(endpoint).Get(path);
}

void BindPod(const Node& node, const std::string& name) {
  Create("/api/v1/namespaces/default/pods",
         absl::Substitute(R"({"metadata":{"name":"$0"},"spec":{"nodeName":"$1",
      "automountServiceAccountToken":false,"hostUsers":false,"containers":[{"name":"c","image":"none"}]}})",
                          name, node.name()));
}

STORY(Port, NothingIsAnonymousAndStrangersAreRefused) {
  Node node("guarded");
  node.flags["v"] = "10";
  node.Join();
  const std::string foreign =
      WriteFile(node.directory() + "/foreign.pem",
                Must(Must(cluster::Authority::Create("other"))
                         .Issue({.common_name = "admin", .organizations = {"system:masters"}})));
  for (const char* path : {"/healthz", "/metrics", "/metrics/resource", "/stats/summary",
                           "/configz", "/pods", "/containerLogs/a/b/c"}) {
    EXPECT_EQ(As(node, "", "", path).status, 401) << path;
    EXPECT_EQ(As(node, foreign, "", path).status, 401) << path;
    EXPECT_EQ(As(node, "", "guessed-secret", path).status, 401) << path;
    EXPECT_EQ(As(node, ClientFile("nobody", {}), "", path).status, 403) << path;
  }
  EXPECT_EQ(HttpClient({.port = node.healthz_port(), .tls = false}).Get("/pods").status, 404);
  EXPECT_EQ(
      HttpClient({.address = node.address(), .port = 10255, .tls = false}).Get("/pods").status, 0);
  for (const std::string& secret :
       {std::string("guessed-secret"), node.token(), std::string("PRIVATE KEY")})
    EXPECT_FALSE(node.Logged(secret));
}

STORY(Port, TheShippedRoleReadsPodsWithATokenAndNothingElseAndVerdictsAreRemembered) {
  Node node("fine-grained");
  node.config["authorization"] = "{mode: Webhook, webhook: {cacheUnauthorizedTTL: 1s}}";
  node.Join();
  Apply("deploy/pods-reader.yaml");
  const std::string token = ServiceAccountToken("mooring-pods-reader");
  node.Await("the role", [&] { return As(node, "", token, "/pods").ok(); });
  for (const char* path : {"/healthz", "/configz", "/metrics", "/exec/a/b/c"})
    EXPECT_EQ(As(node, "", token, path).status, 403) << path;
  EXPECT_EQ(Audit({.user = node.user(), .resource = "tokenreviews"}).size(), 1U);
}

STORY(Port, ServesTheKubeletsRoutes) {
  Node node("routes");
  node.config["maxPods"] = "17";
  node.Join();
  EXPECT_EQ(node.Secure("/healthz").body, "ok");
  EXPECT_EQ(node.Secure("/configz").json()["kubeletconfig"]["maxPods"].integer(), 17);
  for (const char* path :
       {"/containerLogs/a/b/c", "/exec/a/b/c", "/attach/a/b/c", "/portForward/a/b"})
    EXPECT_EQ(node.Secure(path).status, 501) << path;
  EXPECT_EQ(node.Secure("/metrics/cadvisor").status, 404);
  EXPECT_EQ(node.Secure("/pods/../exec/a/b/c").status, 400);

  const std::string metrics = node.Secure("/metrics").body;
  const Outcome check =
      Must(cluster::Run({.argv = {"promtool", "check", "metrics"}, .input = metrics}));
  EXPECT_EQ(check.code, 0) << check.err;
  for (const char* name : {"\nkubelet_certificate_manager_client_ttl_seconds 3",
                           "\nkubelet_certificate_manager_server_ttl_seconds 3",
                           "\nmooring_heartbeat_age_seconds ", "\nrest_client_requests_total{"})
    EXPECT_TRUE(Contains(metrics, name));
}

STORY(Port, ATtlGoesNegativeAfterExpiry) {
  Node node("overdue");
  const int plain = cluster::NewPort();
  node.config["readOnlyPort"] = absl::StrCat(plain);
  node.AutoApproveServing(false);
  node.Start();
  Sign(AwaitPendingCsr(node.name(), kServingSigner),
       [](base::CertificateSpec& spec) { spec.not_after = absl::Now() + absl::Seconds(12); });
  node.Await("a negative TTL", [&] {
    return absl::StrContains(HttpClient({.port = plain, .tls = false}).Get("/metrics").body,
                             "server_ttl_seconds -");
  });
}

STORY(Port, ThroughAnOutageItKeepsItsPodsFailsClosedAndAdmitsToMissedHeartbeats) {
  Relay relay;
  Node node("cut-off", relay.url());
  node.config["nodeLeaseDurationSeconds"] = "4";
  BindPod(node, "resident");
  node.Join();
  EXPECT_TRUE(Audit({.user = node.user(), .verb = "watch", .resource = "pods"}).empty());
  const auto listed = [&] { return node.Secure("/pods").json()["items"].items(); };
  ASSERT_EQ(listed().size(), 1U);
  EXPECT_EQ(listed().front()["spec"], Get("/api/v1/namespaces/default/pods/resident")["spec"]);
  node.AwaitLog("nothing here runs them");
  BindPod(node, "newcomer");
  node.Await("the second pod", [&] { return listed().size() == 2; });

  const std::string unchecked = ClientFile("unchecked", {"system:masters"});
  relay.StallAll();
  EXPECT_EQ(As(node, unchecked, "", "/pods").status, 500);
  EXPECT_EQ(listed().size(), 2U);
  node.Await("a failing /healthz",
             [&] { return absl::StrContains(node.Secure("/healthz").body, "heartbeat failed"); });
  EXPECT_TRUE(node.Healthz().ok());
  relay.Up();
  node.Await("the recovery", [&] { return As(node, unchecked, "", "/healthz").ok(); });
}

STORY(Port, IdleClientsAndLargeHeadersKeepNobodyOut) {
  Node node("besieged");
  node.config["nodeLeaseDurationSeconds"] = "4";
  node.Join();
  std::vector<RawClient> idle;
  idle.reserve(300);
  for (int i = 0; i < 300; ++i) idle.emplace_back(node.address(), node.port()).Send("\x16\x03");
  node.AwaitHeartbeat();
  EXPECT_TRUE(node.Secure("/metrics").ok());
  EXPECT_EQ(idle.back().ReadUntil("never"), "");
  EXPECT_EQ(HttpClient(node.SecureEndpoint())
                .Send({.path = "/healthz", .headers = {{"x-large", std::string(70'000, 'x')}}})
                .status,
            431);
}

STORY(Port, ReviewsSucceedOverALinkWithARoundTripOfThreeSeconds) {
  Relay relay;
  Node node("remote", relay.url());
  node.Join();
  relay.Slow(absl::Seconds(3), 2000);
  // The token is valid and allowed nothing, so its 403 takes all three reviews in a row.
  Create("/api/v1/namespaces/kube-system/serviceaccounts", R"({"metadata":{"name":"powerless"}})");
  EXPECT_EQ(As(node, "", ServiceAccountToken("powerless"), "/pods").status, 403);
  EXPECT_EQ(node.Secure("/metrics").status, 200);
  EXPECT_FALSE(node.Logged("ReviewsFailing"));
}

// Writes a client certificate for a cluster administrator, with its key.
std::string AdminFile(const Node& node, const sim::TestCertificate& issuer, const std::string& ip) {
  const sim::TestCertificate leaf =
      sim::MakeCertificate({.common_name = "admin",
                            .extensions = {{"subjectAltName", "IP:" + ip}},
                            .organization = "system:masters"},
                           &issuer);
  return WriteFile(node.directory() + "/admin.pem", leaf.pem + leaf.key->StoredForm());
}

STORY(Port, ClientCertificatesAreVerifiedAsGoDoesAndADamagedCaFileIsAWait) {
  const sim::TestCertificate expired =
      sim::MakeCa({.common_name = "renewed", .not_after = absl::Now() - absl::Hours(24)});
  const sim::TestCertificate renewed = sim::MakeCa({.common_name = "renewed", .key = expired.key});
  const sim::TestCertificate constrained = sim::MakeCa(
      {.common_name = "constrained",
       .extensions = {{"nameConstraints", "critical,permitted;IP:10.0.0.0/255.0.0.0"}}});
  Node node("discerning");
  const std::string cluster_ca = ReadFile(TheCluster().ca_file());
  const std::string file = node.flags["client-ca-file"] = WriteFile(
      node.directory() + "/clients.crt", expired.pem + renewed.pem + constrained.pem + cluster_ca);
  node.Join();
  const auto status = [&](const sim::TestCertificate& issuer, const std::string& ip) {
    return As(node, AdminFile(node, issuer, ip), "", "/healthz").status;
  };
  EXPECT_EQ(status(renewed, "10.1.1.1"), 200);
  EXPECT_EQ(status(constrained, "10.1.1.1"), 200);
  EXPECT_EQ(status(constrained, "192.168.1.1"), 401);

  WriteFile(file, "not PEM");
  node.AwaitWait("ClientCaUnusable");
  EXPECT_EQ(status(renewed, "10.1.1.1"), 200);
  WriteFile(file, expired.pem + cluster_ca);
  node.AwaitNoWaits();
  EXPECT_EQ(status(renewed, "10.1.1.1"), 401);
}

// Whether the secure port completes a handshake with a client that offers only this.
bool Handshakes(const Node& node, uint16_t version, const char* suites, const char* curves) {
  const base::Deadline deadline = base::DeadlineIn(absl::Seconds(30));
  auto ssl = Must(base::NewTlsClient({.server_name = node.address(), .verify = false}));
  EXPECT_TRUE(SSL_set_max_proto_version(ssl.get(), version) &&
              SSL_set_strict_cipher_list(ssl.get(), suites) &&
              SSL_set1_curves_list(ssl.get(), curves));
  base::SocketStream stream(Must(base::ConnectTcp(node.address(), node.port(), deadline)));
  return stream.Handshake(std::move(ssl), deadline).ok();
}

STORY(Port, TheTlsSettingsLimitWhatClientsCanNegotiate) {
  Node node("hardened");
  node.config["tlsCipherSuites"] = "[TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384]";
  node.config["tlsCurvePreferences"] = "[4588, 23]";
  node.Join();
  EXPECT_TRUE(Handshakes(node, TLS1_2_VERSION, "AES256", "P-256"));
  EXPECT_FALSE(Handshakes(node, TLS1_2_VERSION, "AES128", "P-256"));
  EXPECT_TRUE(Handshakes(node, TLS1_3_VERSION, "ALL", "X25519:P-256"));
  EXPECT_FALSE(Handshakes(node, TLS1_3_VERSION, "ALL", "X25519"));

  node.Stop();
  node.config["tlsMinVersion"] = "VersionTLS13";
  node.Rejoin();
  node.AwaitServing();
  EXPECT_FALSE(Handshakes(node, TLS1_2_VERSION, "AES256", "P-256"));
}

STORY(PodsClient, FollowsRotationAndFallsBackOnlyOnRequestSayingSo) {
  Node node("checkpointed");
  const std::string plain = absl::StrCat(cluster::NewPort());
  node.config["readOnlyPort"] = plain;
  BindPod(node, "saved");
  node.Join();
  EXPECT_TRUE(node.Logged("The read-only port shows"));

  const std::string pair =
      WriteFile(node.directory() + "/reader.pem", ReadFile(ClientFile("nobody", {})));
  std::vector<std::string> args = {
      "pods",
      "--address",
      node.address(),
      absl::StrCat("--port=", node.port()),
      "--read-only-port",
      plain,
      "--kubeconfig",
      WriteFile(node.directory() + "/reader", TheCluster().Kubeconfig({.client_file = pair}))};
  const Outcome refused = Mooring(args);
  EXPECT_NE(refused.code, 0);
  EXPECT_EQ(refused.out, "");
  EXPECT_TRUE(Contains(refused.err, "nodes/pods"));

  args.emplace_back("--allow-read-only");
  const Outcome fallback = Mooring(args);
  EXPECT_TRUE(Contains(fallback.out, "saved"));
  EXPECT_TRUE(Contains(fallback.err, "from the read-only port"));

  WriteFile(pair, ReadFile(TheCluster().kubelet_client_file()));
  const Outcome secure = Mooring(args);
  EXPECT_TRUE(Contains(secure.out, "saved"));
  EXPECT_EQ(secure.err, "");
}

}  // namespace
}  // namespace mooring::e2e
