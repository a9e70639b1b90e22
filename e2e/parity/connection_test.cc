// The way to the API server: kubeconfigs, credential plugins, proxies and warnings.
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/tunnel.h"
#include "e2e/parity/machine.h"
#include "e2e/parity/observe.h"
#include "e2e/parity/parity.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e::parity {
namespace {

constexpr char kCa[] = ", certificate-authority: ca.crt";
const std::string kCluster = absl::StrCat(R"(server: "https://api.test:$SERVER")", kCa);

const std::string kUser = "client-certificate: client.pem, client-key: client.pem";

const bool kConfigured = ConfigureApiServer([] {
  const std::string tokens = WriteFile(Must(cluster::NewDirectory("tokens")) + "/tokens.csv",
                                       "node-token,system:node:token-holder,1,system:nodes\n");
  return std::vector<std::string>{"--token-auth-file=" + tokens};
});

std::function<void(Machine&)> Kubeconfig(const std::string& cluster, const std::string& user = "") {
  return [=](Machine& machine) { machine.WriteKubeconfig(cluster, user); };
}

// Starts a proxy, and returns its address. It is the only way to reach the name proxied.test.
std::string StartProxy(Machine& machine) {
  const auto proxy = std::make_shared<Tunnel>([](const std::string& host, int port) {
    return host == "proxied.test" && port == TheCluster().port();
  });
  machine.Keep(proxy);
  return absl::StrCat("127.0.0.1:", proxy->port());
}

const std::string kProxied =
    absl::StrCat(R"(server: "https://proxied.test:$SERVER", tls-server-name: api.test)", kCa);

const bool kKubeconfigs = AddCases(
    "Kubeconfig",
    {
        {.name = "ServerInUpperCaseWithASlashAndUnusedFields",
         .prepare = Kubeconfig(
             absl::StrCat(R"(server: "HTTPS://API.Test:$SERVER/", disable-compression: true,
       extensions: [{name: a, extension: {b: c}}], unknown-field: 1, proxy-url: "")",
                          kCa))},
        {.name = "TlsServerName",
         .prepare = Kubeconfig(absl::StrCat(
             R"(server: "https://127.0.0.9:$SERVER", tls-server-name: api.test)", kCa))},
        {.name = "InsecureSkipTlsVerify",
         .prepare =
             Kubeconfig(R"(server: "https://127.0.0.9:$SERVER", insecure-skip-tls-verify: true)")},
        {.name = "TheSystemsRoots",
         .prepare =
             [](Machine& machine) {
               machine.Write("/etc/ssl/certs/ca-certificates.crt",
                             ReadFile(machine.Path("ca.crt")));
               machine.WriteKubeconfig(R"(server: "https://api.test:$SERVER")");
             }},
        {.name = "RootsNamedByTheEnvironment",
         .prepare =
             [](Machine& machine) {
               machine.env["SSL_CERT_FILE"] = "$DIR/ca.crt";
               machine.WriteKubeconfig(R"(server: "https://api.test:$SERVER")");
             }},
        {.name = "InlineData",
         .prepare =
             [](Machine& machine) {
               const std::string pair = absl::Base64Escape(ReadFile(machine.Path("client.pem")));
               machine.WriteKubeconfig(
                   R"(server: "https://api.test:$SERVER", certificate-authority-data: )" +
                       absl::Base64Escape(ReadFile(machine.Path("ca.crt"))),
                   absl::StrCat("client-certificate-data: ", pair, ", client-key-data: ", pair));
             }},
        {.name = "JsonWithoutAKind",
         .files = {{"kubeconfig", R"({"current-context": "a", "preferences": {},
       "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}},
                    {"name": "broken", "context": {"cluster": "missing"}}],
       "clusters": [{"name": "a", "cluster": {"server": "https://api.test:$SERVER", "certificate-authority": "ca.crt"}}],
       "users": [{"name": "a", "user": {"client-certificate": "client.pem", "client-key": "client.pem"}}]})"}}},
        {.name = "Impersonation",
         .prepare =
             [](Machine& machine) {
               machine.Write("admin.pem", ReadFile(TheCluster().directory() + "/admin.pem"));
               machine.WriteKubeconfig("", R"(client-certificate: admin.pem, client-key: admin.pem,
         as: "system:node:$NAME", as-groups: ["system:nodes"])");
             }},
        {.name = "ProxyUrl",
         .prepare =
             [](Machine& machine) {
               machine.WriteKubeconfig(
                   absl::StrCat(kProxied, ", proxy-url: \"socks5://", StartProxy(machine), "\""));
             }},
        {.name = "ProxyInTheEnvironmentWithoutAScheme",
         .prepare =
             [](Machine& machine) {
               machine.env = {{"https_proxy", StartProxy(machine)},
                              {"NO_PROXY", "other.test, 10.0.0.0/8"}};
               machine.WriteKubeconfig(kProxied);
             }},
        {.name = "NoProxyCoversTheServer",
         .prepare =
             [](Machine& machine) {
               machine.env = {{"HTTPS_PROXY", "http://" + StartProxy(machine)},
                              {"no_proxy", "a.b, .TEST"}};
             }},
        {.name = "PasswordBesideACertificateAndARepeatedKey",
         .prepare = Kubeconfig(R"(server: "https://old.test", )" + kCluster,
                               kUser + ", username: a, password: b")},
        {.name = "DamagedCertificateInTheBundle",
         .prepare =
             [](Machine& machine) {
               machine.Write("bundle.crt",
                             "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n" +
                                 ReadFile(machine.Path("ca.crt")));
               machine.WriteKubeconfig(
                   R"(server: "https://api.test:$SERVER", certificate-authority: bundle.crt, tls-server-name: localhost.)");
             }},
        {.name = "TokenFileWithWhiteSpace",
         .files = {{"token", " node-token\r\n"}},
         .hostname = "token-holder",
         .prepare = Kubeconfig("", "tokenFile: token")},
        {.name = "KeyInTheWrongCase",
         .prepare = Kubeconfig("", kUser + ", tokenfile: token"),
         .differences = {{"A kubeconfig key in the wrong case", "result", kRefusesToStart}}},
        {.name = "SecondDocument",
         .prepare =
             [](Machine& machine) {
               machine.Write("kubeconfig",
                             ReadFile(machine.Path("kubeconfig")) + "---\nkind: Config\n");
             }},
        {.name = "ServerWithoutAScheme",
         .prepare = Kubeconfig(absl::StrCat(R"(server: "api.test:$SERVER")", kCa)),
         .result = kStaysOut,
         .kubelet_logs = "http://api.test",
         .differences = {{"The kubeconfig's `server` has no scheme, or is `http://`", "result",
                          kJoins}}},
        {.name = "AuthProvider",
         .prepare = Kubeconfig("", kUser + ", auth-provider: {name: oidc}"),
         .result = kRefusesToStart},
        {.name = "NoCurrentContext",
         .files = {{"kubeconfig", "apiVersion: v1\nkind: Config\n"}},
         .result = kRefusesToStart},
        {.name = "InsecureTogetherWithACa",
         .prepare = Kubeconfig(kCluster + ", insecure-skip-tls-verify: true"),
         .result = kRefusesToStart},
    });

// The plugin prints the node's certificate, but only if it is given the cluster's `config`.
void UsePluginThatNeedsItsConfig(Machine& machine) {
  const std::string pem = Json::Quote(ReadFile(machine.Path("client.pem")));
  machine.Write(
      "credential.json",
      absl::StrCat(
          R"({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {)",
          R"("clientCertificateData": )", pem, R"(, "clientKeyData": )", pem, "}}"));
  machine.Write("bin/plugin", R"(#!/bin/sh
printf %s "$KUBERNETES_EXEC_INFO" >$DIR/exec-info.tmp.$$ && mv $DIR/exec-info.tmp.$$ $DIR/exec-info
case "$KUBERNETES_EXEC_INFO $1 $REGION" in *audience*" get north") cat $DIR/credential.json ;; *) exit 1 ;; esac
)",
                0755);
  machine.WriteKubeconfig(
      kCluster +
          R"(, tls-server-name: localhost, extensions: [{name: client.authentication.k8s.io/exec,
          extension: {audience: nodes, tries: 3, nested: {list: [true, "7"]}}}])",
      R"(exec: {apiVersion: client.authentication.k8s.io/v1, command: ./bin/plugin, args: [get],
          env: [{name: REGION, value: north}], interactiveMode: Never, provideClusterInfo: true})");
}

void RecordExecInfo(Machine& machine, Facts& facts) {
  const Json spec = Json::Parse(ReadFile(machine.Path("exec-info")))["spec"];
  Flatten("exec", spec, facts);
}

const bool kPlugins = AddCases(
    "ExecPlugin",
    {
        {.name = "GetsTheClustersConfig",
         .prepare = UsePluginThatNeedsItsConfig,
         .expected = {{"exec.cluster.config.audience", "nodes"}},
         .probe = RecordExecInfo},
        {.name = "ItsErrorReachesTheUser",
         .prepare =
             [](Machine& machine) {
               machine.Write("plugin",
                             "#!/bin/sh\necho 'Unable to locate credentials' >&2\nexit 253\n",
                             0755);
               machine.WriteKubeconfig("",
                                       "exec: {apiVersion: client.authentication.k8s.io/v1beta1, "
                                       "command: $DIR/plugin}");
             },
         .result = kStaysOut,
         .kubelet_logs = "Unable to locate credentials",
         .mooring_logs = "Unable to locate credentials"},
    });

// Makes the API server send a warning with every write of the Node "warned".
void WarnAboutTheNode(Machine& /*machine*/) {
  const std::string prefix = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic";
  if (Get(prefix + "ies/warned")) return;
  Create(prefix + "ies", R"({"metadata": {"name": "warned"}, "spec": {
      "validations": [{"expression": "object.metadata.name != 'warned'", "message": "rack 7 closes soon"}],
      "matchConstraints": {"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"],
          "operations": ["CREATE", "UPDATE"], "resources": ["nodes", "nodes/status"]}]}}})");
  Create(prefix + "ybindings", R"({"metadata": {"name": "warned"},
      "spec": {"policyName": "warned", "validationActions": ["Warn"]}})");
  Await("the policy", [] {
    return TheCluster()
        .admin()
        .Send({.method = "POST",
               .path = absl::StrCat(kNodes, "?dryRun=All"),
               .body = R"({"metadata": {"name": "warned"}})"})
        .headers.contains("warning");
  });
}

const bool kWarnings = AddCases("WarningHeader", {
                                                     {.name = "IsLogged",
                                                      .hostname = "warned",
                                                      .prepare = WarnAboutTheNode,
                                                      .kubelet_logs = "rack 7 closes soon",
                                                      .mooring_logs = "rack 7 closes soon"},
                                                 });

}  // namespace
}  // namespace mooring::e2e::parity
