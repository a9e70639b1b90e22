#include "tools/cluster/cluster.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <map>
#include <random>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "base/fs/files.h"
#include "base/util/try.h"
#include "tools/cluster/authority.h"
#include "tools/cluster/namespace.h"

namespace mooring::cluster {
namespace {

constexpr char kApprovedTokens[] = "system:bootstrappers:kubeadm:default-node-token";
constexpr char kKubeletClient[] = "kube-apiserver-kubelet-client";

// $0 is the audit level for all other users. The controllers' watch on CSRs shows when they are
// running.
constexpr char kAuditPolicy[] = R"(apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
- level: Metadata
  users: [controllers]
  verbs: [watch]
  resources: [{group: certificates.k8s.io}]
- level: None
  users: [admin, controllers, "system:apiserver"]
- level: $0
)";

// $0 is the port, and $1 the one for peers.
constexpr char kEtcd[] = R"(etcd --data-dir=etcd --initial-cluster=default=http://127.0.0.1:$1
    --listen-client-urls=http://127.0.0.1:$0 --advertise-client-urls=http://127.0.0.1:$0
    --listen-peer-urls=http://127.0.0.1:$1 --initial-advertise-peer-urls=http://127.0.0.1:$1)";

// $0 is the port, and $1 etcd's.
constexpr char kApiServer[] = R"(kube-apiserver --etcd-servers=http://127.0.0.1:$1
    --bind-address=127.0.0.1 --secure-port=$0 --advertise-address=127.0.0.1
    --tls-cert-file=apiserver.pem --tls-private-key-file=apiserver.pem --client-ca-file=ca.crt
    --enable-bootstrap-token-auth --authorization-mode=Node,RBAC
    --enable-admission-plugins=NodeRestriction --service-account-issuer=https://api.test
    --service-account-key-file=tokens.pem --service-account-signing-key-file=tokens.pem
    --service-cluster-ip-range=10.96.0.0/24 --endpoint-reconciler-type=none
    --kubelet-certificate-authority=ca.crt --kubelet-preferred-address-types=InternalIP
    --kubelet-client-certificate=kubelet-client.pem --kubelet-client-key=kubelet-client.pem
    --audit-policy-file=audit.yaml --audit-log-path=audit.log --audit-log-maxsize=100000)";

constexpr char kControllerManager[] = R"(kube-controller-manager
    --kubeconfig=controllers.kubeconfig --leader-elect=false --secure-port=0
    --cluster-signing-cert-file=signer.crt --cluster-signing-key-file=ca.key
    --cluster-signing-duration=$0)";

constexpr char kScheduler[] =
    "kube-scheduler --kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0";

absl::Status RunToSuccess(const std::vector<std::string>& argv) {
  MOORING_ASSIGN(const Outcome outcome, Run({.argv = argv}));
  return outcome.code == 0 ? absl::OkStatus() : absl::InternalError(outcome.err);
}

}  // namespace

bool Eventually(const std::function<bool()>& condition, absl::Duration timeout) {
  const absl::Time start = absl::Now();
  while (!condition()) {
    const absl::Duration waited = absl::Now() - start;
    if (waited > timeout) return false;
    // The interval grows, so that short waits end promptly and long ones use little CPU.
    absl::SleepFor(std::clamp(waited / 8, absl::Milliseconds(5), absl::Milliseconds(250)));
  }
  return true;
}

struct Cluster::State {
  absl::Status Write(const std::string& name, const std::string& content) const {
    return base::RealFiles()->Write(base::JoinPath(directory, name), content, 0644);
  }

  absl::Status Issue(const std::string& name, const base::Names& names) const {
    MOORING_ASSIGN(const std::string pem, authority.Issue(names));
    return Write(name + ".pem", pem);
  }

  absl::Status WriteFiles(const Cluster& cluster, const std::string& trusted_pem) const {
    MOORING_TRY(Write("ca.crt", trusted_pem));
    MOORING_TRY(Write("signer.crt", authority.certificate()));
    MOORING_TRY(Write("ca.key", authority.key()));
    MOORING_TRY(
        Issue("apiserver", {.common_name = "kube-apiserver",
                            .dns_names = {"localhost", "api.test"},
                            .ip_addresses = {"127.0.0.1", "127.0.0.2", "127.0.0.3", "::1"}}));
    MOORING_TRY(Issue("kubelet-client", {.common_name = kKubeletClient}));
    for (const std::string user : {"admin", "controllers"}) {
      MOORING_TRY(Issue(user, {.common_name = user, .organizations = {"system:masters"}}));
      const Access access{.client_file = base::JoinPath(directory, user + ".pem")};
      MOORING_TRY(Write(user + ".kubeconfig", cluster.Kubeconfig(access)));
    }
    return Write("audit.yaml", absl::Substitute(kAuditPolicy, options.audit ? "Request" : "None"));
  }

  absl::Status Spawn(const std::string& line, const std::vector<std::string>& more = {}) {
    Command command{.argv = absl::StrSplit(line, absl::ByAnyChar(" \n"), absl::SkipEmpty()),
                    .directory = directory};
    command.argv.insert(command.argv.end(), more.begin(), more.end());
    const std::string program = command.argv[0];
    if (!options.programs_directory.empty() && absl::StartsWith(program, "kube-")) {
      command.argv[0] = base::JoinPath(options.programs_directory, program);
    }
    processes.erase(program);
    MOORING_ASSIGN(auto process, Process::Start(command));
    processes[program] = std::move(process);
    return absl::OkStatus();
  }

  absl::Status AwaitStart(const std::string& program, const std::function<bool()>& started) {
    const auto exited = [&] {
      return std::ranges::find_if(processes, [](auto& entry) { return !entry.second->Running(); });
    };
    if (!Eventually([&] { return exited() != processes.end() || started(); }, absl::Minutes(5))) {
      return absl::DeadlineExceededError(
          absl::StrCat(program, " did not start:\n", Tail(processes[program]->err(), 20)));
    }
    const auto failed = exited();
    if (failed == processes.end()) return absl::OkStatus();
    return absl::InternalError(
        absl::StrCat(failed->first, " exited:\n", Tail(failed->second->err(), 20)));
  }

  ClusterOptions options;
  std::string directory;
  Authority authority;
  int port = NewPort();
  int etcd_port = NewPort();
  int etcd_peer_port = NewPort();
  HttpClient admin{
      {.port = port, .ca_file = directory + "/ca.crt", .client_file = directory + "/admin.pem"}};
  AuditLog audit{directory + "/audit.log"};
  std::map<std::string, std::unique_ptr<Process>> processes;
  std::atomic<int> tokens = 0;
};

Cluster::Cluster(std::unique_ptr<State> state) : state_(std::move(state)) {}
Cluster::~Cluster() = default;

absl::StatusOr<std::unique_ptr<Cluster>> Cluster::Start(ClusterOptions options) {
  MOORING_TRY(EnterNamespace());
  MOORING_ASSIGN(std::string directory, NewDirectory("cluster"));
  MOORING_ASSIGN(Authority authority, Authority::Create(base::BaseName(directory)));
  std::unique_ptr<Cluster> cluster(new Cluster(
      std::make_unique<State>(std::move(options), std::move(directory), std::move(authority))));
  State& state = *cluster->state_;
  MOORING_TRY(state.WriteFiles(*cluster, state.authority.certificate()));
  // The key that signs service account tokens is separate, so that tokens outlive a new CA.
  MOORING_TRY(state.Issue("tokens", {.common_name = "service-accounts"}));
  MOORING_TRY(cluster->StartEtcd());
  MOORING_TRY(cluster->StartApiServer());
  MOORING_TRY(cluster->GrantRoles());
  return cluster;
}

absl::Status Cluster::StartEtcd() {
  return state_->Spawn(absl::Substitute(kEtcd, state_->etcd_port, state_->etcd_peer_port));
}

absl::Status Cluster::StartApiServer() {
  MOORING_TRY(state_->Spawn(absl::Substitute(kApiServer, port(), state_->etcd_port),
                            state_->options.api_server_flags));
  MOORING_TRY(state_->AwaitStart("kube-apiserver", [&] { return admin().Get("/readyz").ok(); }));
  return StartControllers();
}

void Cluster::StopApiServer() { state_->processes.erase("kube-apiserver"); }

absl::Status Cluster::Restart(std::vector<std::string> api_server_flags,
                              std::vector<std::string> controller_manager_flags) {
  state_->options.api_server_flags = std::move(api_server_flags);
  state_->options.controller_manager_flags = std::move(controller_manager_flags);
  return StartApiServer();
}

absl::Status Cluster::ReplaceAuthority(const Authority& signer, const std::string& trusted_pem) {
  StopApiServer();
  state_->authority = signer;
  MOORING_TRY(state_->WriteFiles(*this, trusted_pem));
  return StartApiServer();
}

absl::Status Cluster::ReplaceServingChain(const std::string& pem) {
  StopApiServer();
  MOORING_TRY(state_->Write("apiserver.pem", pem));
  return StartApiServer();
}

absl::StatusOr<std::string> Cluster::SnapshotEtcd() {
  MOORING_ASSIGN(const std::string parent, NewDirectory("snapshot"));
  std::string snapshot = parent + "/etcd";
  // The files of a paused etcd are what a crash would leave, and etcd recovers from that.
  Process& etcd = *state_->processes.at("etcd");
  etcd.Signal(SIGSTOP);
  const absl::Status copied = RunToSuccess({"cp", "-a", directory() + "/etcd", snapshot});
  etcd.Signal(SIGCONT);
  MOORING_TRY(copied);
  return snapshot;
}

absl::Status Cluster::RestoreEtcd(const std::string& snapshot) {
  StopApiServer();
  MOORING_TRY(RestoreEtcdAlone(snapshot));
  return StartApiServer();
}

absl::Status Cluster::RestoreEtcdAlone(const std::string& snapshot) {
  state_->processes.erase("etcd");
  MOORING_TRY(RunToSuccess({"rm", "-r", directory() + "/etcd"}));
  MOORING_TRY(RunToSuccess({"cp", "-a", snapshot, directory() + "/etcd"}));
  return StartEtcd();
}

absl::Status Cluster::StartControllers() {
  const ClusterOptions& options = state_->options;
  if (options.scheduler) MOORING_TRY(state_->Spawn(kScheduler));
  // The lists of a repeated --controllers are joined, and the first mention of a controller wins.
  // The usual list comes last, so that a test can add NAME to it or remove one with -NAME.
  std::vector<std::string> flags = options.controller_manager_flags;
  flags.emplace_back("--controllers=csrapproving,csrsigning,nodelifecycle,serviceaccount");
  MOORING_TRY(state_->Spawn(
      absl::Substitute(kControllerManager, absl::FormatDuration(options.signing_duration)), flags));
  const AuditQuery watch{.user = "controllers", .since = absl::Now()};
  return state_->AwaitStart("kube-controller-manager", [&] { return !Audit(watch).empty(); });
}

absl::Status Cluster::GrantRoles() {
  MOORING_TRY(Bind("system:node-bootstrapper", "Group", "system:bootstrappers").status());
  MOORING_TRY(Bind(kNodeClientRole, "Group", kApprovedTokens).status());
  if (state_->options.approve_renewals) {
    MOORING_TRY(Bind(kSelfNodeClientRole, "Group", "system:nodes").status());
  }
  return Bind("system:kubelet-api-admin", "User", kKubeletClient).status();
}

std::string Cluster::url() const { return absl::StrCat("https://127.0.0.1:", port()); }
int Cluster::port() const { return state_->port; }
const std::string& Cluster::directory() const { return state_->directory; }
const Authority& Cluster::authority() const { return state_->authority; }
HttpClient& Cluster::admin() { return state_->admin; }

absl::StatusOr<std::string> Cluster::NewToken(bool approved) {
  std::random_device random;
  const std::string id = absl::StrFormat("t%05d", ++state_->tokens);
  const std::string secret = absl::StrFormat("%08x%08x", random(), random());
  constexpr char kSecret[] = R"({"metadata": {"name": "bootstrap-token-$0"},
      "type": "bootstrap.kubernetes.io/token",
      "stringData": {"token-id": "$0", "token-secret": "$1", "auth-extra-groups": "$2",
                     "usage-bootstrap-authentication": "true"}})";
  MOORING_TRY(Call("POST", "/api/v1/namespaces/kube-system/secrets",
                   absl::Substitute(kSecret, id, secret, approved ? kApprovedTokens : ""))
                  .status());
  // The authenticator reads a cache, which is updated shortly after the write.
  const std::string token = absl::StrCat(id, ".", secret);
  HttpClient holder({.port = port(), .ca_file = ca_file(), .token = token});
  if (Eventually([&] { return holder.Get("/version").ok(); })) return token;
  return absl::DeadlineExceededError("the API server does not accept a new bootstrap token");
}

absl::StatusOr<std::string> Cluster::NewBootstrapKubeconfig() {
  MOORING_ASSIGN(const std::string token, NewToken());
  std::string path = absl::StrCat(directory(), "/", token.substr(0, 6), ".kubeconfig");
  MOORING_TRY(state_->Write(path, Kubeconfig({.token = token})));
  return path;
}

std::string Cluster::Kubeconfig(const Access& access) const {
  constexpr char kText[] = R"(apiVersion: v1
kind: Config
current-context: test
contexts:
- name: test
  context: {cluster: test, user: test}
clusters:
- name: test
  cluster:
    server: $0
    certificate-authority: $1
users:
- name: test
  user:
)";
  std::string text =
      absl::Substitute(kText, Json::Quote(access.server.empty() ? url() : access.server),
                       Json::Quote(access.ca_file.empty() ? ca_file() : access.ca_file));
  if (!access.token.empty()) absl::StrAppend(&text, "    token: ", Json::Quote(access.token), "\n");
  if (!access.client_file.empty()) {
    absl::SubstituteAndAppend(&text, "    client-certificate: $0\n    client-key: $0\n",
                              Json::Quote(access.client_file));
  }
  return text;
}

absl::StatusOr<std::string> Cluster::Bind(const std::string& role, const std::string& kind,
                                          const std::string& subject) {
  constexpr char kBindings[] = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
  constexpr char kBinding[] = R"({"metadata": {"generateName": "test-"},
      "roleRef": {"kind": "ClusterRole", "name": $0}, "subjects": [{"kind": $1, "name": $2}]})";
  MOORING_ASSIGN(
      const Json binding,
      Call("POST", kBindings,
           absl::Substitute(kBinding, Json::Quote(role), Json::Quote(kind), Json::Quote(subject))));
  return absl::StrCat(kBindings, "/", binding["metadata"]["name"].str());
}

absl::StatusOr<Json> Cluster::Call(const std::string& method, const std::string& path,
                                   const std::string& body) {
  const Reply reply = admin().Send({.method = method, .path = path, .body = body});
  if (reply.ok()) return reply.json();
  return absl::Status(
      reply.status == 404 ? absl::StatusCode::kNotFound : absl::StatusCode::kUnknown,
      absl::StrCat(method, " ", path, ": ", reply.status, " ", reply.body));
}

absl::StatusOr<Outcome> Cluster::Kubectl(std::vector<std::string> args, const std::string& input) {
  args.insert(args.begin(), "kubectl");
  return Run(
      {.argv = std::move(args), .env = {{"KUBECONFIG", admin_kubeconfig()}}, .input = input});
}

std::vector<AuditEvent> Cluster::Audit(const AuditQuery& query) {
  return state_->audit.Find(query);
}

std::string Cluster::Logs() const {
  std::string text;
  for (const auto& [name, process] : state_->processes) {
    absl::StrAppend(&text, "--- ", name, "\n", Tail(process->err(), 10));
  }
  return text;
}

}  // namespace mooring::cluster
