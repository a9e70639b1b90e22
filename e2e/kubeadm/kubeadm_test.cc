// Joins a cluster that the real kubeadm has prepared, with `mooring join` and with `kubeadm join`.

#include <csignal>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/fs/memory_files.h"
#include "e2e/harness/containerd.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/relay.h"
#include "e2e/harness/story.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kubelet/config/flags.h"
#include "testdata/testdata.h"
#include "tools/cluster/namespace.h"
#include "tools/cluster/process.h"

namespace mooring::e2e {
namespace {

using Strings = std::vector<std::string>;

// As on a kubeadm cluster, the API server does not verify the nodes' serving certificates.
const bool kConfigured =
    ConfigureCluster({.approve_renewals = false,
                      .api_server_flags = {"--kubelet-certificate-authority="},
                      .controller_manager_flags = {"--controllers=bootstrapsigner"}});

constexpr char kClusterInfo[] = "/api/v1/namespaces/kube-public/configmaps/cluster-info";

constexpr char kInitConfig[] = R"(apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {criSocket: "unix:///run/none.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.0
)";

std::string Succeed(const cluster::Command& command) {
  const Outcome outcome = Must(cluster::Run(command, absl::Minutes(4)));
  if (outcome.code != 0) throw std::runtime_error(outcome.out + outcome.err);
  return outcome.out;
}

// Runs kubeadm, contained, as the cluster's administrator. The first call runs the phases of
// `kubeadm init` that joining depends on.
std::string Kubeadm(Strings args) {
  const auto run = [](const std::string& directory, Strings words) {
    words.insert(words.begin(), "kubeadm");
    words.emplace_back("--kubeconfig=admin.conf");
    return Succeed({.argv = std::move(words), .directory = directory, .contained = true});
  };
  static const std::string directory = [&run] {
    const std::string made = Must(cluster::NewDirectory("kubeadm-init"));
    WriteFile(made + "/admin.conf", Kubectl({"config", "view", "--flatten"}).out);
    WriteFile(made + "/init.yaml", kInitConfig);
    Must(cluster::OpenToContained(made));
    run(made, {"init", "phase", "upload-config", "all", "--config=init.yaml"});
    run(made, {"init", "phase", "bootstrap-token", "--config=init.yaml"});
    return made;
  }();
  return run(directory, std::move(args));
}

// A new token, and the line that kubeadm prints for it.
struct Invitation {
  Invitation() : line(Kubeadm({"token", "create", "--print-join-command"})) {
    const Strings words = absl::StrSplit(line, ' ');
    endpoint = words.at(2);
    token = words.at(4);
    pin = words.at(6);
    Await("the token's signature", [this] { return Signed(); });
  }

  std::string id() const { return token.substr(0, 6); }
  bool Signed() const { return !Get(kClusterInfo)["data"]["jws-kubeconfig-" + id()].str().empty(); }

  std::string line;
  std::string endpoint;
  std::string token;
  std::string pin;
};

std::string NewRoot() { return Must(cluster::NewDirectory("joined")) + "/root"; }

Outcome Join(const Invitation& invitation, const std::string& root, const Strings& extra = {}) {
  Strings args = {"join",
                  invitation.endpoint,
                  "--token",
                  invitation.token,
                  "--discovery-token-ca-cert-hash",
                  invitation.pin,
                  "--root-dir",
                  root};
  args.insert(args.end(), extra.begin(), extra.end());
  Outcome outcome = Mooring(std::move(args));
  EXPECT_FALSE(absl::StrContains(outcome.out + outcome.err, invitation.token.substr(7)));
  return outcome;
}

void ExpectRefusal(const Invitation& invitation, const std::string& cause,
                   const Strings& extra = {}) {
  const std::string root = NewRoot();
  const Outcome outcome = Join(invitation, root, extra);
  EXPECT_EQ(outcome.code, 1);
  EXPECT_TRUE(Contains(outcome.err, cause));
  EXPECT_FALSE(Exists(root));
  EXPECT_TRUE(Audit({.user = "system:bootstrap:" + invitation.id()}).empty());
}

// Waits until the Node is Ready and the API server can call it.
void AwaitMember(const std::string& name) {
  const std::string path = absl::StrCat(kNodes, "/", name);
  Await(name + " to be Ready and to answer the API server", [&] {
    return Get(path)["status"]["conditions"].Find("type", "Ready")["status"].str() == "True" &&
           TheCluster().admin().Get(path + "/proxy/healthz").ok();
  });
}

// The plain TESTs take the default ports, so they run one at a time.
TEST(MooringJoin, ThePastedLineIsAllThatRunNeeds) {
  const Invitation invitation;
  const std::string root = NewRoot();
  const std::string out =
      Succeed({.argv = {"sh", "-c",
                        "\"$0\" join --root-dir \"$1\" " +
                            invitation.line.substr(invitation.line.find(invitation.endpoint)),
                        MooringPath(), root}});
  EXPECT_TRUE(Contains(out, "mooring run --root-dir " + root));
  EXPECT_THAT(ListDirectory(root),
              testing::ElementsAre("bootstrap-kubeconfig", "ca.crt", "join.yaml"));
  const auto node = Must(Process::Start(
      {.argv = {MooringPath(), "run", "--root-dir", root}, .machine = {.hostname = "pasted"}}));
  AwaitMember("pasted");
  Await("a healthy status", [&] { return Mooring({"status", "--root-dir", root}).code == 0; });

  // A second join, as for a new token, leaves the running node its identity.
  const std::string certificate = ReadFile(root + "/pki/kubelet-client-current.pem");
  const Invitation second;
  const Outcome again = Mooring({"join", second.line, "--root-dir", root});
  EXPECT_TRUE(Contains(again.out, "already belongs to this cluster")) << again.err;
  EXPECT_TRUE(Contains(ReadFile(root + "/bootstrap-kubeconfig"), second.token));
  EXPECT_EQ(ReadFile(root + "/pki/kubelet-client-current.pem"), certificate);
  EXPECT_EQ(node->Stop(), 0);
}

TEST(MooringJoin, ThePackagesUnitNeedsNoEditAfterwards) {
  const cluster::MachineView machine = {
      .mounts = {{"/var/lib", Must(cluster::NewDirectory("var-lib"))}}, .hostname = "packaged"};
  const std::string out = Succeed(
      {.argv = {"sh", "-c", "\"$0\" " + Invitation().line, MooringPath()}, .machine = machine});
  EXPECT_TRUE(Contains(out, "systemctl enable --now mooring"));
  EXPECT_TRUE(Contains(ReadFile(DataPath("deploy/mooring.service")),
                       "ExecStart=/usr/bin/mooring run $MOORING_ARGS\n"));
  const auto node =
      Must(Process::Start({.argv = {"sh", "-c", ". \"$1\" && exec \"$0\" run $MOORING_ARGS",
                                    MooringPath(), DataPath("deploy/mooring.default")},
                           .machine = machine}));
  AwaitMember("packaged");
  EXPECT_EQ(node->Stop(), 0);
}

STORY(MooringJoin, WorksOverASlowLink) {
  Invitation invitation;
  Relay relay;
  relay.Slow(absl::Seconds(2), /*bytes_per_second=*/4000);
  invitation.endpoint = absl::StrCat("127.0.0.1:", relay.port());
  const std::string root = NewRoot();
  const Outcome outcome = Join(invitation, root);
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_TRUE(Contains(ReadFile(root + "/bootstrap-kubeconfig"), relay.url()));
}

STORY(MooringJoin, AWrongPinIsRefused) {
  Invitation invitation;
  invitation.pin = "sha256:" + std::string(64, '0');
  ExpectRefusal(invitation, "does not match --discovery-token-ca-cert-hash");
}

STORY(MooringJoin, AMistypedTokenIsRefused) {
  Invitation invitation;
  invitation.token = invitation.id() + ".0123456789abcdef";
  ExpectRefusal(invitation, "mistyped");
}

STORY(MooringJoin, AnExpiredTokenIsRefused) {
  const Invitation invitation;
  Patch("/api/v1/namespaces/kube-system/secrets/bootstrap-token-" + invitation.id(),
        R"({"stringData": {"expiration": "2020-01-01T00:00:00Z"}})");
  ExpectRefusal(invitation, "has expired");
}

STORY(MooringJoin, ATokenThatSignsButDoesNotAuthenticateIsRefused) {
  Invitation invitation;
  invitation.token = "signer.0123456789abcdef";
  Create("/api/v1/namespaces/kube-system/secrets", R"({
      "metadata": {"name": "bootstrap-token-signer"}, "type": "bootstrap.kubernetes.io/token",
      "stringData": {"token-id": "signer", "token-secret": "0123456789abcdef",
                     "usage-bootstrap-signing": "true"}})");
  Await("the token's signature", [&] { return invitation.Signed(); });
  ExpectRefusal(invitation, "the cluster refuses token");
}

STORY(MooringJoin, AnAddressThatTheServersCertificateLacksIsRefused) {
  Invitation invitation;
  const Relay relay(TheCluster().port(), "127.0.0.9");
  invitation.endpoint = absl::StrCat("127.0.0.9:", relay.port());
  ExpectRefusal(invitation, "does not vouch for the server");
}

STORY(MooringJoin, AnUnreachableServerIsNamedWhenTimeRunsOut) {
  Invitation invitation;
  Relay relay;
  relay.Down();
  invitation.endpoint = absl::StrCat("127.0.0.1:", relay.port());
  ExpectRefusal(invitation, invitation.endpoint, {"--timeout=2s"});
}

// Each stock kubelet's --help is the judge of which flags exist and which of them take a value.
STORY(KubeletFlags, EveryFlagOfTheStockKubeletsIsAccepted) {
  for (const std::string& kubelet :
       {KubernetesDirectory("1.30") + "/kubelet", std::string("kubelet")}) {
    int count = 0;
    const std::string help = Succeed({.argv = {kubelet, "--help"}, .contained = true});
    for (const absl::string_view line : absl::StrSplit(help, '\n')) {
      if (!absl::StartsWith(line, "      --")) continue;
      const Strings words = absl::StrSplit(line.substr(6, line.find("  ", 6) - 6), ' ');
      const std::string& flag = words[0];
      // These two show a word after their name, but are switches.
      const bool is_switch =
          words.size() == 1 || flag == "--version" || flag == "--seccomp-default";
      EXPECT_EQ(kubelet::RequestedText({flag, "--version"}).has_value(), is_switch) << flag;
      base::MemoryFiles files;
      EXPECT_THAT(kubelet::ReadOptions(files, {flag + "="}).status().ToString(),
                  testing::Not(testing::HasSubstr("unknown flag")));
      ++count;
    }
    EXPECT_GT(count, 100);
  }
}

STORY(KubeletFlags, TheVersionDependsOnTheProgramsName) {
  const std::string link = Must(cluster::NewDirectory("named")) + "/kubelet";
  std::filesystem::create_symlink(MooringPath(), link);
  EXPECT_THAT(Succeed({{link, "--version"}}), testing::StartsWith("Kubernetes v1."));
  EXPECT_THAT(Mooring({"--version"}).out, testing::StartsWith("mooring "));
  EXPECT_THAT(Mooring({"--version=raw"}).out, testing::StartsWith("version.Info{Major:\"1\""));
}

// Follows the recipe in docs/install.md on a machine with its own /etc, /usr/local/bin and
// /var/lib.
TEST(KubeadmJoin, SucceedsWithMooringAsTheKubelet) {
  namespace fs = std::filesystem;
  const Containerd runtime;
  const std::string machine = Must(cluster::NewDirectory("kubeadm-join"));
  for (const std::string name : {"hosts", "resolv.conf", "os-release", "passwd"}) {
    WriteFile(absl::StrCat(machine, "/etc/", name), ReadFile("/etc/" + name));
  }
  WriteFile(machine + "/ip_forward", "1\n");
  WriteFile(machine + "/kubelet.service", ReadFile(DataPath("deploy/kubelet.service")));
  fs::permissions(WriteFile(machine + "/bin/systemctl", testdata::Read("join/systemctl")),
                  fs::perms::owner_all);
  fs::copy_file(MooringPath(), machine + "/bin/mooring");
  fs::create_symlink("mooring", machine + "/bin/kubelet");
  Must(cluster::OpenToContained(machine));

  Strings argv = absl::StrSplit(Invitation().line, absl::ByAnyChar(" \n"), absl::SkipEmpty());
  // SystemVerification is about the kernel and cgroups of the machine that runs the test.
  argv.insert(argv.end(), {"--cri-socket=" + runtime.endpoint(),
                           "--ignore-preflight-errors=SystemVerification"});
  const Outcome outcome = Must(cluster::Run(
      {.argv = argv,
       .env = {{"MACHINE", machine}, {"PATH", "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}},
       .directory = machine,
       .contained = true,
       .machine = {.mounts = {{"/etc", machine + "/etc"},
                              {"/usr/local/bin", machine + "/bin"},
                              {"/proc/sys/net/ipv4/ip_forward", machine + "/ip_forward"}},
                   .hostname = "by-kubeadm"}},
      absl::Minutes(4)));
  const std::string log = machine + "/kubelet.log";
  ASSERT_EQ(outcome.code, 0) << outcome.out << outcome.err << (Exists(log) ? ReadFile(log) : "");
  EXPECT_TRUE(Contains(outcome.out, "This node has joined the cluster"));
  EXPECT_THAT(outcome.err, testing::Not(testing::ContainsRegex("WARNING [A-Za-z-]*[Kk]ubelet")));
  AwaitMember("by-kubeadm");
  EXPECT_TRUE(Contains(
      Get(absl::StrCat(kNodes, "/by-kubeadm"))["status"]["nodeInfo"]["kubeletVersion"].str(),
      "+mooring"));
  EXPECT_FALSE(Exists(machine + "/etc/kubernetes/bootstrap-kubelet.conf"));
  const int pid = std::stoi(ReadFile(machine + "/kubelet.pid"));
  ASSERT_EQ(kill(pid, SIGTERM), 0);
  Await("the kubelet to stop", [pid] { return kill(pid, 0) != 0; });
}

}  // namespace
}  // namespace mooring::e2e
