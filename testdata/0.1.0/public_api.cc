// An embedder of 0.1.0 that uses every public function, class, constant and enumerator;
// public_structs.cc has the fields. It must go on compiling, linking and passing. Never edit it to
// make a change pass.
//
// With no arguments it checks what needs no cluster. With any, it also starts a local one.

#include <array>
#include <cstddef>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "mooring/agent.h"
#include "mooring/approval.h"
#include "mooring/certificate_manager.h"
#include "mooring/facts.h"
#include "mooring/http.h"
#include "mooring/log.h"
#include "mooring/options.h"
#include "mooring/pod.h"
#include "mooring/pods_client.h"
#include "mooring/port_gate.h"
#include "mooring/status.h"
#include "tools/cluster/cluster.h"

#define EXPECT(...) Expect(__VA_ARGS__, #__VA_ARGS__)

using namespace mooring;  // NOLINT(google-build-using-namespace)

namespace {

void Expect(bool holds, const char* text) {
  if (holds) return;
  std::cerr << "no longer true: " << text << "\n";
  std::exit(1);
}

void CheckDefaults() {
  EXPECT(Image().size_bytes == 0);
  EXPECT(!RuntimeHandler().recursive_read_only_mounts);
  EXPECT(!RuntimeHandler().user_namespaces);
  EXPECT(SystemInfo().swap_bytes == 0);
  EXPECT(!Facts().pending);
  EXPECT(LogRecord().line == 0);
  EXPECT(AgentStatus().port == 0);
  EXPECT(!AgentStatus().ready);
  EXPECT(kubelet::Options().root_dir == "/var/lib/kubelet");
  EXPECT(kubelet::Options().rotate_certificates);
  EXPECT(!kubelet::Options().server_tls_bootstrap);
  EXPECT(kubelet::Options().wait_for_cloud_provider);
  EXPECT(!kubelet::Options().ready_requires_serving_cert);
  EXPECT(kubelet::Options().register_node);
  EXPECT(!kubelet::Options().stop_on_node_deleted);
  EXPECT(!kubelet::Options().external_cloud_provider);
  EXPECT(kubelet::Options().enable_controller_attach_detach);
  EXPECT(kubelet::Options().node_status_update_frequency == absl::Seconds(10));
  EXPECT(kubelet::Options().node_status_report_frequency == absl::Minutes(5));
  EXPECT(kubelet::Options().node_lease_duration == absl::Seconds(40));
  EXPECT(kubelet::Options().node_status_max_images == 50);
  EXPECT(kubelet::Options().inspect_host);
  EXPECT(!kubelet::Options().accept_pods);
  EXPECT(kubelet::Options().max_pods == 110);
  EXPECT(kubelet::Options().pods_per_core == 0);
  EXPECT(kubelet::Options().local_storage_capacity_isolation);
  EXPECT(kubelet::Options().enable_server);
  EXPECT(kubelet::Options().enable_debugging_handlers);
  EXPECT(kubelet::Options().address == "0.0.0.0");
  EXPECT(kubelet::Options().port == 10250);
  EXPECT(kubelet::Options().read_only_port == 0);
  EXPECT(kubelet::Options().healthz_bind_address == "127.0.0.1");
  EXPECT(kubelet::Options().healthz_port == 10248);
  EXPECT(!kubelet::Options().anonymous_auth);
  EXPECT(kubelet::Options().authentication_token_webhook);
  EXPECT(!kubelet::Options().authorization_always_allow);
  EXPECT(kubelet::Options().authentication_cache_ttl == absl::Minutes(2));
  EXPECT(kubelet::Options().authorized_cache_ttl == absl::Minutes(5));
  EXPECT(kubelet::Options().unauthorized_cache_ttl == absl::Seconds(30));
  EXPECT(kubelet::Options().enable_csi_plugins);
  EXPECT(kubelet::Options().enable_control_api);
  EXPECT(kubelet::Options().verbosity == 0);
  EXPECT(!kubelet::Node().unschedulable);
  EXPECT(kubelet::ApiRequest().method == "GET");
  EXPECT(kubelet::ApiRequest().content_type == "application/json");
  EXPECT(kubelet::ApiRequest().timeout == absl::Seconds(10));
  EXPECT(kubelet::PodsClientOptions().address == "127.0.0.1");
  EXPECT(kubelet::PodsClientOptions().port == 10250);
  EXPECT(!kubelet::PodsClientOptions().insecure_skip_tls_verify);
  EXPECT(!kubelet::PodsClientOptions().allow_read_only);
  EXPECT(kubelet::PodsClientOptions().read_only_port == 10255);
  EXPECT(kubelet::PodsClientOptions().timeout == absl::Seconds(15));
  EXPECT(!approver::Node().awaits_cloud_provider);
  EXPECT(!approver::PolicyOptions().use_inventory);
  EXPECT(!approver::PolicyOptions().trust_node_status);
  EXPECT(approver::PolicyOptions().max_expiration_seconds == 367 * 24 * 60 * 60);
  EXPECT(CertificateManager::Options().name == "identity");
}

void CheckValues() {
  EXPECT(Address() == Address() && Condition() == Condition() && Image() == Image());
  EXPECT(RuntimeHandler() == RuntimeHandler() && SystemInfo() == SystemInfo());
  EXPECT(Facts() == Facts() && kubelet::Taint() == kubelet::Taint());
  EXPECT(approver::Node() == approver::Node());
  EXPECT(std::set{Severity::kInfo, Severity::kWarning, Severity::kError}.size() == 3);
  EXPECT(CertificateKind::kClient != CertificateKind::kServing);
  using enum approver::Outcome;
  using enum approver::Decision;
  EXPECT(std::set{kPass, kSkip, kWait, kFail}.size() == 4);
  EXPECT(std::set{kIgnore, kApprove, kPending, kDeny}.size() == 4);
  EXPECT(approver::kServingSigner == "kubernetes.io/kubelet-serving");
}

// An embedder's fake, which a new pure virtual method would break.
class FakeExchange final : public HttpExchange {
 public:
  const HttpRequest& request() const override { return request_; }
  void Respond(int /*status*/, absl::string_view /*type*/, absl::string_view body) override {
    Write(body);
  }
  void Stream(absl::string_view /*type*/) override {}
  void Upgrade(const HttpFields& /*headers*/) override {}
  bool Write(absl::string_view data) override {
    written_ += std::string(data);
    return true;
  }
  size_t Read(char* /*buffer*/, size_t /*size*/) override { return 0; }
  bool Closed() override { return false; }

  const std::string& written() const { return written_; }

 private:
  HttpRequest request_{.query = {{"q", "1"}}, .headers = {{"h", "2"}}};
  std::string written_;
};

void CheckHttp() {
  const HttpHandler handler = [](HttpExchange& exchange) {
    exchange.Respond(200, "text/plain", exchange.request().Query("q"));
    exchange.Stream("text/plain");
    exchange.Upgrade(HttpFields{{"upgrade", "SPDY/3.1"}});
    char byte = 0;
    EXPECT(!exchange.Closed() && exchange.Read(&byte, 1) == 0);
    EXPECT(exchange.Write(exchange.request().Header("h")));
  };
  FakeExchange exchange;
  handler(exchange);
  EXPECT(exchange.written() == "12");
}

void CheckApproval() {
  absl::StatusOr<approver::Roster> parsed = approver::ParseInventory("a: [10.0.0.1]", "file");
  EXPECT(parsed.ok());
  approver::Roster moved(*std::move(parsed));
  approver::Roster roster;
  roster = std::move(moved);
  EXPECT(roster.Put({.name = "b"}) && roster.size() == 2 && roster.Remove("b"));
  const approver::Node* node = roster.Find("a");
  EXPECT(node != nullptr && roster.Names() == std::vector<std::string>{"a"});
  EXPECT(roster.Claimants("10.0.0.1", 5) == roster.Names());

  const absl::StatusOr<approver::Policy> policy =
      approver::Policy::Create({.trust_node_status = true});
  EXPECT(policy.ok());
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a Policy must stay copyable.
  const approver::Policy copy = *policy;
  const approver::Verdict verdict =
      copy.Judge({.signer_name = "example.com/other"}, {.nodes = std::move(roster)});
  EXPECT(verdict.decision == approver::Decision::kIgnore);
}

void CheckRefusals() {
  const absl::StatusOr<kubelet::Options> options = kubelet::OptionsFromFlags({"--port=7"});
  EXPECT(options.ok() && options->port == 7);
  const std::array<const char*, 2> argv = {"program", "--no-such-flag"};
  EXPECT(!kubelet::Agent::Create(2, argv.data()).ok());
  EXPECT(!kubelet::Agent::Create(2, argv.data(), kubelet::Hooks()).ok());
  EXPECT(!kubelet::Agent::Create({.port = -1}).ok());
  EXPECT(!CertificateManager::Start({.kubeconfig = "/missing"}).ok());
  EXPECT(!PortGate::Start({.kubeconfig = "/missing"}).ok());
  const absl::StatusOr<kubelet::NodePods> pods = kubelet::ListPods({.kubeconfig = "/missing"});
  EXPECT(!pods.ok());
}

void UseAgent(const kubelet::Options& options) {
  const LogSink log = [](const LogRecord& record) { std::cerr << record.text << "\n"; };
  const std::unique_ptr<kubelet::Agent> agent =
      kubelet::Agent::Create(options, {.log = log}).value();
  absl::Status status = agent->SetFacts("embedder", Facts{.labels = {{"a", "b"}}});
  status.Update(agent->AddHealthCheck("default", [] { return absl::OkStatus(); }));
  status.Update(agent->AddHealthCheck("slow", [] { return absl::OkStatus(); }, absl::Minutes(1)));
  status.Update(agent->Start());
  status.Update(agent->WaitForFirstReport(absl::Minutes(1)));
  status.Update(agent->WaitForReady(absl::Minutes(1)));
  EXPECT(status.ok() && agent->WaitForFirstReport().ok() && agent->WaitForReady().ok());
  const AgentStatus now = std::as_const(*agent).Status();
  EXPECT(now.ready);
  const absl::StatusOr<CertificateInfo> rotated =
      agent->Rotate(CertificateKind::kClient, absl::Minutes(1));
  const absl::StatusOr<std::string> version = agent->Call({.target = "/version"});
  EXPECT(rotated.ok() && version.ok());
  EXPECT(!agent->SetPodStatus(Pod{"default", "missing", "uid"}, "{}").ok());
  EXPECT(agent->StopNotReady("done", absl::Minutes(1)).ok());
  agent->StopNotReady("again").IgnoreError();
  agent->Stop();
}

void UsePortGate(const PortGate::Options& options) {
  const std::unique_ptr<const PortGate> gate = PortGate::Start(options).value();
  const absl::StatusOr<int> port = gate->WaitForPort(absl::Minutes(1));
  EXPECT(port.ok() && gate->WaitForPort() == port && gate->port() == std::optional<int>(*port));
  EXPECT(gate->AuthorizeDial("127.0.0.1", *port).ok());
}

void UseCertificateManager(const CertificateManager::Options& options) {
  const std::unique_ptr<CertificateManager> manager = CertificateManager::Start(options).value();
  const CertificateManager& reader = *manager;
  const absl::StatusOr<CertificateInfo> certificate = reader.WaitForCertificate(absl::Minutes(1));
  EXPECT(certificate.ok() && reader.WaitForCertificate().ok());
  manager->Rotate();
  for (const Wait& wait : reader.Waits()) std::cerr << wait.reason << "\n";
}

void UseCluster() {
  const std::unique_ptr<cluster::Cluster> local =
      cluster::Cluster::Start({.scheduler = false,
                               .audit = true,
                               .approve_renewals = true,
                               .signing_duration = absl::Hours(1),
                               .api_server_flags = {},
                               .controller_manager_flags = {}})
          .value();
  const std::string bootstrap = local->NewBootstrapKubeconfig().value();
  UseAgent({.node_name = "frozen",
            .bootstrap_kubeconfig = bootstrap,
            .root_dir = local->directory() + "/frozen"});
  UsePortGate({.kubeconfig = local->admin_kubeconfig(), .node_name = "frozen"});
  UseCertificateManager({.kubeconfig = bootstrap,
                         .directory = local->directory() + "/identity",
                         .signer_name = "kubernetes.io/kube-apiserver-client-kubelet",
                         .common_name = "system:node:other",
                         .organizations = {"system:nodes"}});

  const std::string token = local->NewToken(/*approved=*/false).value();
  EXPECT(!local
              ->Kubeconfig({.token = token,
                            .client_file = local->kubelet_client_file(),
                            .server = local->url(),
                            .ca_file = local->ca_file()})
              .empty());
  EXPECT(local->Bind(cluster::kNodeClientRole, "User", "a").ok());
  EXPECT(local->Bind(cluster::kSelfNodeClientRole, "User", "b").ok());
  EXPECT(local->Call("GET", "/api/v1/nodes/frozen").value()["kind"].str() == "Node");
  EXPECT(local->Kubectl({"get", "nodes"}).value().code == 0);
  EXPECT(!local->Audit({.user = "system:node:frozen"}).empty());
  [[maybe_unused]] const auto& authority = local->authority();
  local->StopApiServer();
  EXPECT(local->StartApiServer().ok() && local->port() > 0 && !local->Logs().empty());
  EXPECT(cluster::Eventually([&] { return local->admin().Get("/readyz").ok(); }));
}

}  // namespace

int main(int argc, char** /*argv*/) {
  // The cluster must start before any thread does.
  if (argc > 1) UseCluster();
  CheckDefaults();
  CheckValues();
  CheckHttp();
  CheckApproval();
  CheckRefusals();
  return 0;
}
