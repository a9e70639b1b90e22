// The program behind tools/demo: it joins one node to a local control plane and shows the result.

#include <functional>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/config/flags.h"
#include "base/fs/files.h"
#include "base/pki/x509.h"
#include "base/util/try.h"
#include "e2e/keys/emulators.h"
#include "tools/cluster/cluster.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

using cluster::Cluster;
using cluster::Process;

constexpr char kName[] = "demo";
constexpr char kPath[] = "/api/v1/nodes/demo";
constexpr absl::Duration kShortLifetime = absl::Seconds(10);

class Demo {
 public:
  explicit Demo(std::string program) : program_(std::move(program)) {}

  absl::Status Run(bool tpm) {
    // With a TPM, certificates last ten seconds, so that the demo can outlast one.
    MOORING_ASSIGN(cluster_,
                   Cluster::Start({.approve_renewals = !tpm,
                                   .signing_duration = tpm ? kShortLifetime : absl::Hours(8760)}));
    ReportStep(
        "etcd, kube-apiserver and kube-controller-manager run in a private network namespace");

    MOORING_ASSIGN(root_, cluster::NewDirectory(kName));
    std::vector<std::string> approve = {program_, "approve", "--kubeconfig",
                                        cluster_->admin_kubeconfig(),
                                        "--provider-ip-prefixes=10.99.0.0/16"};
    if (tpm) {
      MOORING_ASSIGN(const std::string machines, Enroll());
      approve.push_back("--machines=" + machines);
    }
    MOORING_ASSIGN(approver_, Process::Start({approve}));
    MOORING_TRY(Await(*approver_, "`mooring approve` is judging CSRs",
                      [&] { return absl::StrContains(approver_->err(), "Judging"); }));
    MOORING_ASSIGN(const std::string token, cluster_->NewToken(/*approved=*/!tpm));
    bootstrap_ = cluster_->directory() + "/bootstrap.kubeconfig";
    MOORING_TRY(base::RealFiles()->Write(bootstrap_, cluster_->Kubeconfig({.token = token}), 0600));
    ReportStep(absl::StrCat("a bootstrap token ", tpm ? "that only lets a machine ask " : "",
                            "is made; starting `mooring run` with it"));
    MOORING_TRY(Join());
    if (tpm) MOORING_TRY(ShowTheftAndReturn());

    MOORING_TRY(Show("kubectl get nodes,csr", cluster_->Kubectl({"get", "nodes,csr"})));
    MOORING_TRY(Show(absl::StrCat("kubectl get --raw ", kPath, "/proxy/healthz"), ProxyHealthz()));
    MOORING_TRY(Show("mooring status", cluster::Run({{program_, "status", "--root-dir", root_}})));
    MOORING_ASSIGN(const std::string kubectl, cluster::FindTool("kubectl"));
    std::cout << "\nFrom another terminal, while this runs:\n  " << cluster::EnterCommand() << " "
              << kubectl << " --kubeconfig " << cluster_->admin_kubeconfig() << " get nodes"
              << std::endl;
    return absl::OkStatus();
  }

 private:
  // Returns the path of the approver's list.
  absl::StatusOr<std::string> Enroll() {
    MOORING_ASSIGN(const std::string directory, cluster::NewDirectory("tpm"));
    MOORING_TRY(tpm_.emplace(directory).Start());
    key_store_ = tpm_->key_store();
    MOORING_ASSIGN(const cluster::Outcome enrolled,
                   cluster::Run({{program_, "enroll", "--root-dir", root_, "--hostname-override",
                                  kName, "--key-store", key_store_}}));
    MOORING_TRY(Show("mooring enroll --key-store=tpm >machines.yaml", enrolled));
    std::cout << "\n";
    MOORING_TRY(base::RealFiles()->Write(directory + "/machines.yaml", enrolled.out, 0644));
    return directory + "/machines.yaml";
  }

  absl::StatusOr<std::unique_ptr<Process>> StartNode(const std::string& root,
                                                     const std::string& key_store) {
    return Process::Start(
        {{program_, "run", "--bootstrap-kubeconfig", bootstrap_, "--root-dir", root,
          "--hostname-override", kName, "--node-ip", cluster::kHostAddress, "--client-ca-file",
          cluster_->ca_file(), "--rotate-server-certificates", "--key-store", key_store}});
  }

  absl::Status Join() {
    MOORING_ASSIGN(node_, StartNode(root_, key_store_));
    MOORING_TRY(
        Await(*node_, "it has a client certificate", [&] { return HasCertificate("client"); }));
    MOORING_TRY(Await(*node_, "its Node is Ready", [&] {
      const cluster::Json node = cluster_->admin().Get(kPath).json();
      return node["status"]["conditions"].Find("type", "Ready")["status"].str() == "True";
    }));
    return Await(*node_, "it has a serving certificate", [&] { return HasCertificate("server"); });
  }

  absl::Status ShowTheftAndReturn() {
    node_->Stop();
    MOORING_ASSIGN(const std::string copy, cluster::NewDirectory("thief"));
    MOORING_TRY(cluster::Run({{"cp", "-a", root_ + "/pki", root_ + "/machine", copy}}).status());
    MOORING_ASSIGN(const std::string directory, cluster::NewDirectory("thief-tpm"));
    SoftwareTpm other_tpm(directory);
    MOORING_TRY(other_tpm.Start());
    MOORING_ASSIGN(std::unique_ptr<Process> thief, StartNode(copy, other_tpm.key_store()));
    ReportStep("the machine is switched off, and a thief boots a copy of its disk, with the token");
    const std::vector<std::string> events = {"get", "events",
                                             "--field-selector=reason=ApprovalPending",
                                             "-o=jsonpath={.items[0].message}"};
    MOORING_TRY(Await(*thief, "the thief's CSR stays pending", [&] {
      return absl::StrContains(cluster_->Kubectl(events).value_or(cluster::Outcome()).out,
                               "Machine:");
    }));
    MOORING_TRY(Show("kubectl get events", cluster_->Kubectl(events)));
    std::cout << "\n";
    thief.reset();
    MOORING_TRY(Await(*approver_, "both of the machine's certificates have expired",
                      [&] { return !HasCertificate("client") && !HasCertificate("server"); }));
    ReportStep("the machine is switched on again, and nobody helps it");
    return Join();
  }

  absl::StatusOr<cluster::Outcome> ProxyHealthz() {
    return cluster_->Kubectl({"get", "--raw", absl::StrCat(kPath, "/proxy/healthz")});
  }

  void ReportStep(const std::string& step) {
    const absl::Time now = absl::Now();
    std::cout << absl::StrFormat("%7.2f s  %s", absl::ToDoubleSeconds(now - last_), step)
              << std::endl;
    last_ = now;
  }

  absl::Status Await(Process& process, const std::string& step,
                     const std::function<bool()>& condition) {
    if (!cluster::Eventually([&] { return !process.Running() || condition(); }) ||
        !process.Running()) {
      return absl::InternalError(
          absl::StrCat("gave up waiting until ", step, ":\n", cluster::Tail(process.err(), 20)));
    }
    ReportStep(step);
    return absl::OkStatus();
  }

  bool HasCertificate(const std::string& kind) const {
    const auto chain = base::ParseCertificates(
        base::RealFiles()
            ->Read(absl::StrCat(root_, "/pki/kubelet-", kind, "-current.pem"))
            .value_or(""));
    return chain.ok() && absl::Now() < chain->front().not_after;
  }

  static absl::Status Show(const std::string& command,
                           const absl::StatusOr<cluster::Outcome>& outcome) {
    MOORING_TRY(outcome.status());
    std::cout << "\n$ " << command << "\n" << absl::StripSuffix(outcome->out, "\n") << std::endl;
    return outcome->code == 0 ? absl::OkStatus()
                              : absl::InternalError(command + " failed: " + outcome->err);
  }

  const std::string program_;
  absl::Time last_ = absl::Now();
  std::string root_;
  std::string bootstrap_;
  std::string key_store_ = "file";
  std::unique_ptr<Cluster> cluster_;
  std::optional<SoftwareTpm> tpm_;
  std::unique_ptr<Process> approver_;
  std::unique_ptr<Process> node_;
};

absl::Status Main(const std::vector<std::string>& args) {
  std::string program;
  bool once = false;
  bool tpm = false;
  base::FlagSet flags("tools/demo [--tpm] [--once]",
                      "Joins one node to a local control plane, and runs until Ctrl-C.");
  flags.Add("once", &once, "Exit after the checks.");
  flags.Add("tpm", &tpm, "Keep the keys in an emulated TPM, and show a theft and a return.");
  flags.Add("program", &program, "The `PATH` of mooring.");
  MOORING_TRY(flags.Parse(args));
  if (flags.help_wanted()) {
    std::cout << flags.Help();
    return absl::OkStatus();
  }
  Demo demo(program);
  MOORING_TRY(demo.Run(tpm));
  if (once) return absl::OkStatus();
  std::cout << "\nCtrl-C ends it." << std::endl;
  absl::SleepFor(absl::InfiniteDuration());
  return absl::OkStatus();
}

}  // namespace

}  // namespace mooring::e2e

int main(int argc, char** argv) {
  const absl::Status status = mooring::e2e::Main({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << "demo: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
