#include "e2e/parity/machine.h"

#include <sys/mount.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "e2e/harness/containerd.h"
#include "tools/cluster/authority.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e::parity {
namespace {

// A contained kubelet cannot start without the settings in the first three lines. The others keep
// the two programs' documented defaults out of cases that are about something else.
constexpr char kCommonFlags[] = R"(
    --feature-gates=KubeletInUserNamespace=true --cgroups-per-qos=false --fail-swap-on=false
    --enforce-node-allocatable= --make-iptables-util-chains=false
    --volume-plugin-dir=$DIR/volume-plugins --root-dir=$DIR/root --cert-dir=$DIR/pki
    --kubeconfig=$DIR/kubeconfig --rotate-certificates=false --read-only-port=0 --healthz-port=0
    --tls-cert-file=$DIR/serving.pem --tls-private-key-file=$DIR/serving.pem
    --client-ca-file=$DIR/ca.crt --anonymous-auth=false --authorization-mode=AlwaysAllow)";

constexpr char kKubeconfig[] = R"(apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {$0}}]
users: [{name: test, user: {$1}}]
)";

std::function<std::vector<std::string>()>& ApiServerFlags() {
  static std::function<std::vector<std::string>()> flags;
  return flags;
}

const Containerd& SharedRuntime() {
  // Like the cluster, it is never destroyed, and is killed when the namespace ends.
  static const Containerd* const kRuntime = new Containerd;
  return *kRuntime;
}

void MakeReadOnly(const std::string& directory) {
  const char* path = directory.c_str();
  if (mount(path, path, nullptr, MS_BIND, nullptr) != 0 ||
      mount(nullptr, path, nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr) != 0) {
    Must(absl::ErrnoToStatus(errno, "mount " + directory));
  }
}

}  // namespace

bool ConfigureApiServer(const std::function<std::vector<std::string>()>& api_server_flags) {
  ApiServerFlags() = api_server_flags;
  return true;
}

void StartSharedPrograms() {
  cluster::ClusterOptions options;
  if (ApiServerFlags()) options.api_server_flags = ApiServerFlags()();
  options.api_server_flags.emplace_back("--bind-address=0.0.0.0");
  // Without the node lifecycle controller, only the program under test changes its Node.
  options.controller_manager_flags = {"--controllers=-nodelifecycle"};
  ConfigureCluster(std::move(options));
  TheCluster();
  SharedRuntime();
}

Machine::Machine(const Case& spec, Identity identity)
    : spec_(spec),
      identity_(std::move(identity)),
      directory_(Must(cluster::NewDirectory("machine"))),
      view_{.hostname = identity_.hostname} {
  MakeFiles();
  MakeNetwork();
  if (spec.prepare) spec.prepare(*this);
}

Machine::~Machine() {
  process_.reset();
  for (const char* collection : {kNodes, kCsiNodes, kLeases}) {
    TheCluster().Call("DELETE", absl::StrCat(collection, "/", node_name())).IgnoreError();
  }
  // The cluster's programs and every kubelet read the whole mount table, so keep it short.
  umount2(Path("/etc").c_str(), MNT_DETACH);
}

void Machine::MakeFiles() {
  const cluster::Authority& authority = TheCluster().authority();
  Write("ca.crt", authority.certificate());
  Write("serving.pem", Must(authority.Issue({.common_name = "node"})));
  Write("client.pem", Must(authority.Issue({.common_name = "system:node:" + node_name(),
                                            .organizations = {"system:nodes"}})));
  WriteKubeconfig("");
  if (!spec_.config.empty()) Write("config.yaml", Configuration(spec_.config));

  view_.mounts["/etc"] = Path("/etc");
  for (const std::string& directory : spec_.directories) {
    view_.mounts[directory] = Path(directory);
    std::filesystem::create_directories(Path(directory));
  }
  Write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n");
  Write("/etc/nsswitch.conf", "hosts: files dns\n");
  Write("/etc/host.conf", "multi on\n");
  Write("/etc/resolv.conf", "nameserver 127.0.0.1\n");
  Write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n");
  Write("/etc/os-release", "PRETTY_NAME=\"Parity Linux 1\"\n");
  for (const auto& [path, content] : spec_.files) Write(path, content);
}

void Machine::MakeNetwork() {
  std::string api_server = "127.0.0.1";
  if (!spec_.network.empty()) {
    static std::atomic<int> networks = 0;
    const int number = networks++;
    view_.network = absl::StrCat("machine", number);
    api_server = absl::StrCat("172.31.", number, ".1");
    // The link to the API server is separate, and no default route uses it.
    Must(cluster::Ip(absl::Substitute(R"(netns add $0
        link add $0 type veth peer name uplink netns $0
        address add $1/30 dev $0
        link set $0 up)",
                                      view_.network, api_server)));
    Ip(absl::Substitute(R"(link set lo up
        link add eth0 type veth peer name peer0
        link add eth1 type veth peer name peer1
        link set eth0 up
        link set eth1 up
        link set peer0 up
        link set peer1 up
        address add 172.31.$0.2/30 dev uplink
        link set uplink up)",
                        number));
    Ip(spec_.network);
  }
  Write("/etc/hosts",
        absl::StrCat("127.0.0.1 localhost\n", api_server, " api.test\n", spec_.hosts, "\n"));
}

std::string Machine::Expand(const std::string& text) const {
  return absl::StrReplaceAll(text, {{"$DIR", directory_},
                                    {"$NAME", node_name()},
                                    {"$SERVER", absl::StrCat(TheCluster().port())}});
}

std::string Machine::Path(const std::string& path) const {
  return absl::StrCat(directory_, absl::StartsWith(path, "/") ? "/mounted" : "/", path);
}

void Machine::Write(const std::string& path, const std::string& content, int mode) {
  WriteFile(Path(path), Expand(content));
  std::filesystem::permissions(Path(path), static_cast<std::filesystem::perms>(mode));
  if (!absl::StartsWith(path, "/")) return;
  for (const auto& [mounted, source] : view_.mounts) {
    if (absl::StartsWith(path, mounted + "/")) return;
  }
  view_.mounts[path] = Path(path);
}

void Machine::Link(const std::string& path, const std::string& target) {
  std::filesystem::create_directories(std::filesystem::path(Path(path)).parent_path());
  std::filesystem::create_symlink(Expand(target), Path(path));
}

void Machine::Remove(const std::string& path) { std::filesystem::remove(Path(path)); }

void Machine::WriteKubeconfig(const std::string& cluster, const std::string& user,
                              const std::string& path) {
  constexpr char kCluster[] =
      R"(server: "https://api.test:$SERVER", certificate-authority: $DIR/ca.crt)";
  constexpr char kUser[] = "client-certificate: $DIR/client.pem, client-key: $DIR/client.pem";
  Write(path, absl::Substitute(kKubeconfig, cluster.empty() ? kCluster : cluster,
                               user.empty() ? kUser : user));
}

void Machine::UseBootstrapToken(const std::string& cluster) {
  Remove("kubeconfig");
  WriteKubeconfig(cluster, "token: " + Must(TheCluster().NewToken()), "bootstrap.kubeconfig");
  arguments.emplace_back("--bootstrap-kubeconfig=$DIR/bootstrap.kubeconfig");
}

void Machine::Ip(const std::string& lines) { Must(cluster::Ip(lines, view_.network)); }

void Machine::AwaitReports() const {
  std::set<std::string> times;
  Await("three status reports", [&] {
    const Json ready = Get(node_path())["status"]["conditions"].Find("type", "Ready");
    times.insert(ready["lastHeartbeatTime"].str());
    return times.size() > 3;
  });
}

std::vector<std::string> Machine::Flags() const {
  const std::string text =
      absl::StrCat(kCommonFlags, " --port=", port(),
                   " --container-runtime-endpoint=", SharedRuntime().endpoint(),
                   spec_.config.empty() ? " " : " --config=$DIR/config.yaml ", spec_.flags);
  std::vector<std::string> flags = absl::StrSplit(text, absl::ByAnyChar(" \n"), absl::SkipEmpty());
  std::erase_if(flags, [&](const std::string& flag) {
    return omitted_flags.contains(flag.substr(0, flag.find('=')));
  });
  flags.insert(flags.end(), arguments.begin(), arguments.end());
  return flags;
}

void Machine::Start(Program program) {
  cluster::Command command{.directory = directory_, .contained = true, .machine = view_};
  if (program == Program::kMooring) {
    command.argv = {MooringPath(), "run"};
    if (accept_pods) command.argv.emplace_back("--accept-pods");
  } else if (spec_.release.empty()) {
    command.argv = {"kubelet"};
  } else {
    command.argv = {KubernetesDirectory(spec_.release) + "/kubelet"};
  }
  for (const std::string& flag : Flags()) command.argv.push_back(Expand(flag));
  for (const auto& [name, value] : env) command.env[name] = Expand(value);
  Must(cluster::OpenToContained(directory_));
  MakeReadOnly(Path("/etc"));
  process_ = Must(Process::Start(command));
}

}  // namespace mooring::e2e::parity
