// Each kind of credential, and each way to the server, that a kubeconfig can name.

#include <sys/stat.h>

#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/pki/keys.h"
#include "base/pki/testing/seeded_keys.h"
#include "base/pki/testing/test_requests.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "e2e/harness/tunnel.h"
#include "gtest/gtest.h"
#include "tools/cluster/authority.h"

namespace mooring::e2e {
namespace {

// Takes the fields of the cluster and of the user in YAML's flow style. The file's first context is
// a wrong one, which must be ignored.
std::string Kubeconfig(const std::string& cluster, const std::string& user) {
  return absl::Substitute(R"(current-context: b
contexts: [{name: a, context: {cluster: a, user: a}}, {name: b, context: {cluster: b, user: b}}]
clusters: [{name: a, cluster: {server: "https://wrong.test"}}, {name: b, cluster: {$0}}]
users: [{name: a, user: {token: wrong}}, {name: b, user: {$1}}]
)",
                          cluster, user);
}

std::string Server(const std::string& host = "127.0.0.1") {
  return absl::StrCat(
      "server: \"https://", host, ":", TheCluster().port(),
      "\", certificate-authority-data: ", absl::Base64Escape(ReadFile(TheCluster().ca_file())));
}

// Joins with that credential alone, and without a bootstrap.
void JoinAs(Node& node, const std::string& user) {
  node.flags.erase("bootstrap-kubeconfig");
  WriteFile(node.kubeconfig(), Kubeconfig(Server(), user));
  node.Start();
  node.AwaitServing();
  EXPECT_TRUE(node.ClientCsrs().empty());
}

void Bootstrap(Node& node, const std::string& cluster, const std::string& user = "") {
  WriteFile(node.bootstrap_kubeconfig(),
            Kubeconfig(cluster, user.empty() ? "token: " + node.token() : user));
  node.Start();
}

base::CertificateSpec Spec(const std::string& name, const base::Signer& key, bool ca = false) {
  return {.names = {.common_name = name, .organizations = {"system:nodes"}},
          .public_key = key.public_key(),
          .not_before = absl::Now() - absl::Hours(1),
          .not_after = absl::Now() + absl::Hours(24),
          .is_ca = ca,
          .client_auth = !ca};
}

std::string Plugin(const Node& node, const std::string& script) {
  chmod(WriteFile(node.directory() + "/plugin", "#!/bin/sh\n" + script + "\n").c_str(), 0755);
  return "exec: {apiVersion: client.authentication.k8s.io/v1, command: ./plugin, args: [one], env: "
         "[{name: TWO, value: two}], interactiveMode: Never, provideClusterInfo: true}";
}

std::string PrintCredential(const std::string& status) {
  return R"(printf '%s' '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{)" +
         status + "}}'";
}

STORY(Kubeconfig, RsaEcdsaAndEd25519KeysInline) {
  for (const auto& [name, kind] : {std::pair("rsa", sim::TestKey::kRsa2048),
                                   {"ecdsa", sim::TestKey::kP256},
                                   {"ed25519", sim::TestKey::kEd25519}}) {
    Node node(name);
    const std::string key = sim::NewKeyPem(kind);
    const std::string certificate =
        Must(TheCluster().authority().Sign(Spec(node.user(), *Must(base::LoadKey(key)))));
    JoinAs(node, absl::StrCat("client-certificate-data: ", absl::Base64Escape(certificate),
                              ", client-key-data: ", absl::Base64Escape(key)));
  }
}

STORY(Kubeconfig, AnIntermediateByRelativePaths) {
  Node node("chained");
  const auto middle_key = sim::KeyFromSeed("middle");
  const auto key = sim::KeyFromSeed("leaf");
  const std::string middle = Must(TheCluster().authority().Sign(Spec("middle", *middle_key, true)));
  const std::string leaf = Must(base::SignCertificate(
      Spec(node.user(), *key), *middle_key, &Must(base::ParseCertificates(middle)).front()));
  WriteFile(node.directory() + "/own/chain.crt", leaf + middle);
  WriteFile(node.directory() + "/own/leaf.key", key->StoredForm());
  JoinAs(node, "client-certificate: own/chain.crt, client-key: ./own/leaf.key");
}

STORY(Kubeconfig, ACaBundleAndATokenFileThatIsReadAgain) {
  Node node("bundled");
  WriteFile(
      node.directory() + "/bundle.crt",
      Must(cluster::Authority::Create("other")).certificate() + ReadFile(TheCluster().ca_file()));
  const std::string file = WriteFile(node.directory() + "/token", "stale0.0123456789abcdef\n");
  Bootstrap(node,
            absl::StrCat("server: \"", TheCluster().url(), "\", certificate-authority: bundle.crt"),
            "tokenFile: token");
  node.AwaitWait("CsrUnauthorized");
  WriteFile(file, node.token() + "\n");
  node.AwaitServing();
}

STORY(Kubeconfig, AnExecPluginThatFailsAndThenGivesAToken) {
  Node node("exec-token");
  Bootstrap(node, Server(), Plugin(node, "echo Your login has expired. >&2; exit 3"));
  node.AwaitWait("ExecPluginFailed");
  EXPECT_TRUE(Contains(node.Healthz().body, "status 3; its stderr: Your login has expired."));
  Plugin(node, R"(test "$1 $TWO" = "one two" && test -n "$KUBERNETES_EXEC_INFO" && )" +
                   PrintCredential("\"token\":" + Json::Quote(node.token())));
  node.AwaitServing();
  EXPECT_FALSE(node.Logged(node.token()));
}

STORY(Kubeconfig, AnExecPluginThatGivesTheNodesCertificate) {
  Node node("exec-pair");
  const std::string pair = Json::Quote(ReadFile(ClientFile(node.user())));
  JoinAs(node, Plugin(node, PrintCredential(absl::StrCat("\"clientCertificateData\":", pair,
                                                         ",\"clientKeyData\":", pair))));
}

STORY(Kubeconfig, AnExecPluginGetsTheClustersConfigWhichTheBootstrapKeeps) {
  Node node("exec-config");
  Bootstrap(
      node,
      Server() + ", extensions: [{name: client.authentication.k8s.io/exec, extension: {id: 7}}]",
      Plugin(node, R"(echo "$KUBERNETES_EXEC_INFO" | grep -qF '"config":{"id":7}' && )" +
                       PrintCredential("\"token\":" + Json::Quote(node.token()))));
  node.AwaitServing();
  node.Await("the kubeconfig", [&] { return Exists(node.kubeconfig()); });
  const Outcome view = Must(cluster::Run(
      {.argv = {Must(cluster::FindTool("kubectl")), "--kubeconfig", node.kubeconfig(), "config",
                "view", "-o", "jsonpath={.clusters[0].cluster.extensions[0].extension.id}"}}));
  EXPECT_EQ(view.out, "7");
}

STORY(Kubeconfig, ImpersonationAndAPasswordThatTheServerIgnores) {
  Node node("impersonated");
  const std::string admin = ClientFile("impersonator", {"system:masters"});
  JoinAs(node,
         absl::Substitute("client-certificate: $0, client-key: $0, username: u, password: p, "
                          "as: '$1', as-groups: ['system:nodes'], as-user-extra: {a.io/b: [c]}",
                          admin, node.user()));
  node.Await("the audit log",
             [] { return !Audit({.user = "impersonator", .verb = "create"}).empty(); });
  const Json as = Audit({.user = "impersonator", .verb = "create"}).front().raw["impersonatedUser"];
  EXPECT_EQ(as["username"].str(), node.user());
  EXPECT_EQ(as["extra"]["a.io/b"].items().size(), 1U);
}

STORY(Kubeconfig, TheServerIsVerifiedByTlsServerName) {
  Node node("misnamed");
  Bootstrap(node, Server() + ", tls-server-name: other.test");
  node.AwaitWait("ApiServerNotTrusted");
  WriteFile(node.bootstrap_kubeconfig(),
            Kubeconfig(Server() + ", tls-server-name: api.test", "token: " + node.token()));
  node.AwaitServing();
}

// api.test has no address here, so only the proxy leads to it.
STORY(Kubeconfig, ProxiesFromTheFileAndFromTheEnvironment) {
  const Tunnel proxy([](const std::string& host, int) { return host == "api.test"; });
  for (const std::string scheme : {"http", "socks5"}) {
    Node node("proxied-" + scheme);
    Bootstrap(node, absl::StrCat(Server("api.test"), ", proxy-url: \"", scheme,
                                 "://127.0.0.1:", proxy.port(), "\""));
    node.AwaitServing();
  }
  Node node("proxied-env");
  node.env = {{"HTTPS_PROXY", absl::StrCat("127.0.0.1:", proxy.port())}, {"NO_PROXY", ".test"}};
  Bootstrap(node, Server("api.test"));
  node.AwaitWait("ApiServerNameNotResolved");
  node.Stop();
  node.env.erase("NO_PROXY");
  node.Start();
  node.AwaitServing();
}

STORY(Kubeconfig, AnHttpsProxyWithALogin) {
  const auto key = sim::KeyFromSeed("proxy");
  base::CertificateSpec spec = Spec("proxy", *key);
  spec.names.dns_names = {"localhost"};
  spec.server_auth = true;
  const Tunnel proxy(
      [](const std::string& host, int) { return host == "api.test"; }, "edge:s3@cret",
      Must(base::LoadKeyPair(Must(TheCluster().authority().Sign(spec)), key->StoredForm())));
  Node node("proxied-https");
  const auto through = [&](const char* login_and_host) {
    return absl::StrCat(Server("api.test"), ", proxy-url: \"https://", login_and_host, ":",
                        proxy.port(), "\"");
  };
  const auto change_to = [&](const char* login_and_host) {
    WriteFile(node.bootstrap_kubeconfig(),
              Kubeconfig(through(login_and_host), "token: " + node.token()));
  };
  // The proxy's certificate does not have this address.
  Bootstrap(node, through("edge:s3%40cret@127.0.0.1"));
  node.AwaitLog("not trusted");
  change_to("edge:mistaken@localhost");
  node.Await("the refusal", [&] { return absl::StrContains(node.Healthz().body, "HTTP/1.1 407"); });
  change_to("edge:s3%40cret@localhost");
  node.AwaitServing();
  EXPECT_FALSE(node.Logged("s3%40cret") || node.Logged("s3@cret") || node.Logged("mistaken"));
}

}  // namespace
}  // namespace mooring::e2e
