#include <unistd.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "base/thread/hook_runner.h"
#include "base/util/try.h"
#include "kube/session/find_kubeconfig.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"
#include "kubelet/fleet/fleet.h"
#include "kubelet/group.h"

namespace mooring::cli {
namespace {

// Shows progress on stderr until a signal or the end of `duration`.
fleet::Tally Supervise(fleet::Fleet& fleet, absl::Duration duration, StopSignal& stop) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  const absl::Duration step = absl::Seconds(terminal ? 1 : 10);
  fleet::Tally tally;
  for (bool over = false; !over;) {
    over = stop.Wait(std::min(step, duration - tally.elapsed));
    tally = fleet.Count();
    over = over || tally.elapsed >= duration;
    absl::FPrintF(stderr, "%s%s%s", terminal ? "\r\033[K" : "", fleet::FormatProgress(tally),
                  terminal && !over ? "" : "\n");
  }
  return tally;
}

}  // namespace

int Fleet(const std::vector<std::string>& args) {
  fleet::Settings settings;
  absl::Duration duration;
  bool cleanup = false;
  std::string kubeconfig;
  std::string output = "table";
  int verbosity = 0;
  base::FlagSet flags("mooring fleet --bootstrap-kubeconfig FILE --nodes N [FLAGS]",
                      "Runs many simulated nodes in one process, each with its own keys, "
                      "connection, informer and Lease.\n"
                      "Exits 0 if all are Ready at the end and no Lease has lapsed.");
  flags.Add("bootstrap-kubeconfig", &settings.bootstrap_kubeconfig,
            "Every node bootstraps from this `FILE`.");
  flags.Add("nodes", &settings.nodes, "The number of nodes.");
  flags.Add("name-prefix", &settings.name_prefix, "The nodes are `PREFIX`-0, PREFIX-1 and so on.");
  flags.Add("first-ip", &settings.first_ip,
            "The first node's `IP` address; the others count up from it.");
  flags.Add("rate", &settings.rate, "Start `N` nodes a second.");
  flags.Add("duration", &duration, "End after this `DURATION`; 0 means at SIGINT or SIGTERM.");
  flags.Add("rotate-server-certificates", &settings.serving_certificates,
            "Ask for serving certificates too.");
  flags.Add("state-dir", &settings.state_dir,
            "Keep keys in `DIR` and not in memory, so that the next run resumes.");
  flags.Add("cleanup", &cleanup,
            "At the end, delete this fleet's Nodes. Without --nodes, do only that.");
  flags.Add("kubeconfig", &kubeconfig,
            "An administrator's kubeconfig `FILE`, for --cleanup. The default is the files in "
            "KUBECONFIG.");
  flags.AddChoice("output,o", &output, {"table", "json"}, "The summary's `FORMAT`.");
  flags.Add("v", &verbosity, "From `LEVEL` 1, show the nodes' logs.");
  if (const std::optional<int> code = ParseFlags(flags, args)) return *code;
  if (cleanup && kubeconfig.empty() && !kube::ClientKubeconfigPaths("").empty()) {
    kubeconfig = kube::kKubeconfigFromEnvironment;
  }
  if (cleanup == kubeconfig.empty())
    return Fail(absl::InvalidArgumentError("--cleanup and --kubeconfig go together"), kExitUsage);

  StopSignal stop(kExitFailure);
  const base::HookRunner log_runner(verbosity > 0 ? base::WriteToStderr : nullptr, verbosity - 1);
  const base::Logger& log = log_runner.log();
  absl::StatusOr<std::unique_ptr<kube::Session>> admin = nullptr;
  if (cleanup) admin = kube::Session::Open(kubeconfig, log);
  if (!admin.ok()) return Fail(admin.status(), kExitUsage);

  int code = 0;
  if (!cleanup || flags.Given("nodes")) {
    settings.verbosity = std::max(verbosity - 1, 0);
    const auto fleet =
        fleet::Fleet::Start(settings, verbosity > 0 ? kubelet::WriteToStderrWithNode : nullptr);
    if (!fleet.ok()) return Fail(fleet.status(), kExitUsage);
    // A signal is the usual end of a run, and the summary and the clean-up must still follow it.
    stop.SetGrace(cleanup ? absl::InfiniteDuration() : absl::Seconds(30));
    const fleet::Tally tally = Supervise(
        **fleet, duration == absl::ZeroDuration() ? absl::InfiniteDuration() : duration, stop);
    Print(output == "json" ? fleet::FormatJson(tally) : fleet::FormatTable(tally));
    if (tally.ready < tally.wanted || tally.lapsed_leases > 0) code = kExitFailure;
  }
  if (!cleanup) return code;
  if (!stop.Wait(absl::ZeroDuration())) stop.SetGrace(StopSignal::kDefaultGrace);
  const absl::StatusOr<int> removed = fleet::RemoveNodes(**admin, settings.name_prefix);
  if (!removed.ok()) return Fail(base::Within("--cleanup", removed.status()));
  absl::FPrintF(stderr, "Deleted %d Nodes\n", *removed);
  return code;
}

}  // namespace mooring::cli
