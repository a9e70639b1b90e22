// The program behind tools/demo: it joins one node to a local control plane and shows the result.

#include <functional>
#include <iostream>
#include <memory>
#include <string>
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
#include "base/util/try.h"
#include "tools/cluster/cluster.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

using cluster::Cluster;
using cluster::Process;

constexpr char kName[] = "demo";

class Demo {
 public:
  absl::Status Run(const std::string& program) {
    MOORING_ASSIGN(cluster_, Cluster::Start());
    ReportStep(
        "etcd, kube-apiserver and kube-controller-manager run in a private network namespace");

    MOORING_ASSIGN(approver_, Process::Start({{program, "approve", "--kubeconfig",
                                               cluster_->admin_kubeconfig(),
                                               "--provider-ip-prefixes=10.99.0.0/16"}}));
    MOORING_TRY(Await(*approver_, "`mooring approve` is judging serving CSRs",
                      [&] { return absl::StrContains(approver_->err(), "Judging"); }));
    MOORING_ASSIGN(const std::string bootstrap, cluster_->NewBootstrapKubeconfig());
    MOORING_ASSIGN(root_, cluster::NewDirectory(kName));
    ReportStep("a bootstrap token is made; starting `mooring run` with it");

    MOORING_ASSIGN(node_, Process::Start({{program, "run", "--bootstrap-kubeconfig", bootstrap,
                                           "--root-dir", root_, "--hostname-override", kName,
                                           "--node-ip", cluster::kHostAddress, "--client-ca-file",
                                           cluster_->ca_file(), "--rotate-server-certificates"}}));
    const std::string path = absl::StrCat("/api/v1/nodes/", kName);
    MOORING_TRY(
        Await(*node_, "it has a client certificate", [&] { return HasCertificate("client"); }));
    MOORING_TRY(Await(*node_, "its Node is Ready", [&] {
      return cluster_->admin()
                 .Get(path)
                 .json()["status"]["conditions"]
                 .Find("type", "Ready")["status"]
                 .str() == "True";
    }));
    MOORING_TRY(
        Await(*node_, "it has a serving certificate", [&] { return HasCertificate("server"); }));

    MOORING_TRY(Show("kubectl get nodes,csr", cluster_->Kubectl({"get", "nodes,csr"})));
    MOORING_TRY(Show("kubectl get --raw " + path + "/proxy/healthz",
                     cluster_->Kubectl({"get", "--raw", path + "/proxy/healthz"})));
    MOORING_TRY(Show("mooring status", cluster::Run({{program, "status", "--root-dir", root_}})));
    MOORING_ASSIGN(const std::string kubectl, cluster::FindTool("kubectl"));
    std::cout << "\nFrom another terminal, while this runs:\n  " << cluster::EnterCommand() << " "
              << kubectl << " --kubeconfig " << cluster_->admin_kubeconfig() << " get nodes"
              << std::endl;
    return absl::OkStatus();
  }

 private:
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
    return base::RealFiles()->Read(absl::StrCat(root_, "/pki/kubelet-", kind, "-current.pem")).ok();
  }

  static absl::Status Show(const std::string& command,
                           const absl::StatusOr<cluster::Outcome>& outcome) {
    MOORING_TRY(outcome.status());
    std::cout << "\n$ " << command << "\n" << absl::StripSuffix(outcome->out, "\n") << std::endl;
    return outcome->code == 0 ? absl::OkStatus()
                              : absl::InternalError(command + " failed: " + outcome->err);
  }

  absl::Time last_ = absl::Now();
  std::string root_;
  std::unique_ptr<Cluster> cluster_;
  std::unique_ptr<Process> approver_;
  std::unique_ptr<Process> node_;
};

absl::Status Main(const std::vector<std::string>& args) {
  std::string program;
  bool once = false;
  base::FlagSet flags("tools/demo [--once]",
                      "Joins one node to a local control plane, and runs until Ctrl-C.");
  flags.Add("once", &once, "Exit after the checks.");
  flags.Add("program", &program, "The `PATH` of mooring.");
  MOORING_TRY(flags.Parse(args));
  if (flags.help_wanted()) {
    std::cout << flags.Help();
    return absl::OkStatus();
  }
  Demo demo;
  MOORING_TRY(demo.Run(program));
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
