#include "e2e/harness/node.h"

#include <csignal>
#include <iostream>
#include <stdexcept>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/net/ip.h"
#include "e2e/harness/story.h"

namespace mooring::e2e {

Node::Node(std::string name, const std::string& server)
    : name_(std::move(name)),
      directory_(Must(cluster::NewDirectory(name_))),
      address_(Must(cluster::NewAddress())),
      token_(Must(TheCluster().NewToken(/*approved=*/false))) {
  WriteFile(bootstrap_kubeconfig(), TheCluster().Kubeconfig({.token = token_, .server = server}));
  flags = {{"config", directory_ + "/config.yaml"},
           {"kubeconfig", kubeconfig()},
           {"bootstrap-kubeconfig", bootstrap_kubeconfig()},
           {"root-dir", root_dir()},
           {"cert-dir", cert_dir()},
           {"hostname-override", name_},
           {"node-ip", address_},
           {"v", "2"}};
  config = {
      {"port", absl::StrCat(cluster::NewPort())},
      {"healthzPort", absl::StrCat(cluster::NewPort())},
      {"rotateCertificates", "true"},
      {"serverTLSBootstrap", "true"},
      {"authentication", absl::StrCat("{x509: {clientCAFile: ", TheCluster().ca_file(), "}}")},
      {"authorization", "{mode: Webhook}"}};
  AutoApproveClient(true);
  AutoApproveServing(true);
}

Node::~Node() {
  if (!process_ || !Failed()) return;
  const std::string prefix = absl::StrCat("\n", name_, "| ");
  const std::string log = "\n" + cluster::Tail(earlier_logs_ + Log(), 80);
  std::cerr << absl::StrReplaceAll(log, {{"\n", prefix}}) + "\n";
}

void Node::AutoApproveClient(bool on) {
  for (const std::string& binding : std::exchange(bindings_, {})) Delete(binding);
  if (!on) return;
  bindings_ = {Must(TheCluster().Bind(cluster::kNodeClientRole, "User", bootstrap_user())),
               Must(TheCluster().Bind(cluster::kSelfNodeClientRole, "User", user()))};
}

void Node::AutoApproveServing(bool on) { e2e::AutoApproveServing(name_, on); }

void Node::WriteConfig(const std::map<std::string, std::string>& fields) const {
  std::string text = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
  for (const auto& [key, value] : fields) absl::StrAppend(&text, key, ": ", value, "\n");
  WriteFile(directory_ + "/config.yaml", text);
}

std::vector<std::string> Node::Args() {
  WriteConfig(config);
  std::vector<std::string> args;
  args.reserve(flags.size());
  for (const auto& [key, value] : flags) args.push_back(absl::StrCat("--", key, "=", value));
  return args;
}

void Node::Start() { Start({MooringPath(), "run"}); }

void Node::Start(std::vector<std::string> program) {
  for (std::string& arg : Args()) program.push_back(std::move(arg));
  Launch({.argv = std::move(program), .env = env, .machine = machine});
}

void Node::StartKubelet(const Containerd& runtime) {
  std::vector<std::string> argv = Args();
  argv.insert(argv.begin(), "kubelet");
  std::map<std::string, std::string> fields = config;
  fields.insert({{"containerRuntimeEndpoint", runtime.endpoint()},
                 {"featureGates", "{KubeletInUserNamespace: true}"},
                 {"cgroupsPerQOS", "false"},
                 {"enforceNodeAllocatable", "[]"},
                 {"evictionHard", "{memory.available: 100Mi}"},
                 {"failSwapOn", "false"},
                 {"makeIPTablesUtilChains", "false"},
                 {"volumePluginDir", root_dir() + "/volume-plugins"}});
  WriteConfig(fields);
  Must(cluster::OpenToContained(directory_));
  Launch({.argv = std::move(argv),
          .env = env,
          .directory = directory_,
          .contained = true,
          .machine = machine});
}

void Node::Launch(const cluster::Command& command) {
  if (process_) {
    if (process_->Running()) throw std::logic_error(name_ + " is already running");
    absl::StrAppend(&earlier_logs_, Log(), "(started again)\n");
  }
  process_ = Must(Process::Start(command));
}

int Node::Stop() { return process_->Stop(); }

void Node::Kill() {
  process_->Signal(SIGKILL);
  process_->Stop();
}

std::string Node::Log() const { return process_ ? process_->out() + process_->err() : ""; }

bool Node::Logged(const std::string& text) const { return absl::StrContains(Log(), text); }

int Node::port() const {
  return std::stoi(flags.contains("port") ? flags.at("port") : config.at("port"));
}

int Node::healthz_port() const { return std::stoi(config.at("healthzPort")); }

Json Node::Condition(const std::string& type) const {
  return Object()["status"]["conditions"].Find("type", type);
}

Json Node::Lease() const { return Get(absl::StrCat(kLeases, "/", name_)); }

Json Node::CsiNode() const { return Get(absl::StrCat(kCsiNodes, "/", name_)); }

std::vector<Json> Node::Events(const std::string& reason) const {
  return Get(absl::StrCat("/api/v1/events?fieldSelector=involvedObject.name=", name_,
                          reason.empty() ? "" : ",reason=", reason))["items"]
      .items();
}

bool Node::Ready() const { return Condition("Ready")["status"].str() == "True"; }

std::vector<AuditEvent> Node::StatusWrites(absl::Time since) const {
  std::vector<AuditEvent> writes =
      Audit({.user = user(), .verb = "write", .resource = "nodes/status", .since = since});
  std::erase_if(writes, [](const AuditEvent& write) { return write.code != 200; });
  return writes;
}

cluster::Endpoint Node::SecureEndpoint() const {
  return {.address = address_,
          .port = port(),
          .ca_file = TheCluster().ca_file(),
          .client_file = TheCluster().kubelet_client_file()};
}

Reply Node::Secure(const std::string& path) const { return HttpClient(SecureEndpoint()).Get(path); }

Reply Node::Healthz() const {
  return HttpClient({.port = healthz_port(), .tls = false}).Get("/healthz?verbose");
}

base::Certificate Node::ServedCertificate() const {
  const Reply reply = HttpClient({.address = address_, .port = port()}).Get("/healthz");
  const auto chain = base::ParseCertificates(reply.peer_certificate);
  return chain.ok() ? chain->front() : base::Certificate();
}

void Node::Await(const std::string& what, const std::function<bool()>& condition,
                 absl::Duration timeout) {
  e2e::Await(
      absl::StrCat(what, " on ", name_),
      [&] {
        const bool exited = process_ && !process_->Running();
        if (condition()) return true;
        if (exited) throw std::runtime_error(absl::StrCat(name_, " exited before ", what));
        return false;
      },
      timeout);
}

void Node::AwaitLog(const std::string& text) {
  Await("the log line " + Json::Quote(text), [&] { return Logged(text); });
}

void Node::AwaitReady() {
  Await("Ready", [&] { return Ready(); });
}

void Node::AwaitServing() {
  AwaitReady();
  Await("/healthz through the API server",
        [&] { return TheCluster().admin().Get(path() + "/proxy/healthz").ok(); });
}

void Node::AwaitWait(const std::string& reason) {
  Await("the wait " + reason, [&] {
    const std::string text = Healthz().body;
    return absl::StrContains(text, "waiting " + reason + ":") &&
           absl::StrContains(text, "remedy: ");
  });
}

void Node::AwaitNoWaits() {
  Await("the end of every wait", [&] {
    const Reply health = Healthz();
    return health.ok() && !absl::StrContains(health.body, "waiting");
  });
}

Json Node::AwaitEvent(const std::string& reason) {
  Await("the Event " + reason, [&] { return !Events(reason).empty(); });
  return Events(reason).front();
}

void Node::Join() {
  Start();
  AwaitServing();
  Await("ServingCertificateReady",
        [&] { return Condition("ServingCertificateReady")["status"].str() == "True"; });
  // A pair is in use a moment before it is stored.
  Await("the stored files", [&] {
    return Exists(kubeconfig()) && !Exists(cert_dir() + "/kubelet-server-pending.key") &&
           !Exists(cert_dir() + "/kubelet-client-pending.key");
  });
}

absl::Time Node::Rejoin() {
  const absl::Time start = absl::Now();
  Start();
  Await("the first report", [&] { return !StatusWrites(start).empty(); });
  Await("the first heartbeat", [&] {
    return !Audit({.user = user(), .verb = "write", .resource = "leases", .since = start}).empty();
  });
  return start;
}

void Node::SetAddresses(const std::vector<std::string>& addresses) const {
  std::string list;
  for (const std::string& address : addresses) {
    absl::StrAppend(&list, list.empty() ? "" : ",", R"({"type":")",
                    base::IpAddress::Parse(address) ? "InternalIP" : "InternalDNS",
                    R"(","address":")", address, R"("})");
  }
  Patch(path() + "/status", R"({"status":{"addresses":[)" + list + "]}}");
}

void Node::UseInitialisedCloudNode() {
  flags["cloud-provider"] = "external";
  Create(kNodes, R"({"metadata":{"name":")" + name_ + R"("}})");
  SetAddresses({address_});
}

void Node::AwaitHeartbeat() {
  const Json before = Lease()["spec"]["renewTime"];
  Await("a heartbeat", [&] {
    const Json now = Lease()["spec"]["renewTime"];
    return now && now != before;
  });
}

}  // namespace mooring::e2e
