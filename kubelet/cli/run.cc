#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "base/env/watchdog.h"
#include "base/log/log.h"
#include "base/thread/start_thread.h"
#include "base/thread/watched.h"
#include "base/util/text.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"
#include "kubelet/cli/systemd.h"
#include "kubelet/config/flags.h"
#include "kubelet/control/startup_note.h"
#include "mooring/agent.h"

namespace mooring::cli {
namespace {

// Until the Agent runs there is no table of waits, so this reports a start-up step that is overdue
// to the log, to systemd and to `mooring status`.
class StartupWatch {
 public:
  explicit StartupWatch(std::string root_dir)
      : root_dir_(std::move(root_dir)),
        thread_(base::StartThread([this] { ReportOverdueSteps(); })) {}
  ~StartupWatch() {
    step_.Set(kDone);
    if (thread_.ok()) thread_->join();
  }

  void Begin(std::string step) { step_.Set(std::move(step)); }

 private:
  static constexpr char kDone[] = "done";

  void ReportOverdueSteps() const {
    const base::Logger log(base::WriteToStderr, 0);
    for (std::string step = step_.Get(); step != kDone; step = step_.Get()) {
      const auto has_ended = [&](const std::string& current) { return current != step; };
      if (has_ended(step_.Await(has_ended, base::kOperationLimit))) continue;
      const char* reason = base::Reason("OperationOverdue");
      const std::string message =
          absl::StrCat(step, " has taken more than ", absl::FormatDuration(base::kOperationLimit));
      NotifySystemd(
          absl::StrCat("STATUS=Starting; waiting: ", reason, ": ", base::Printable(message)));
      const auto note = kubelet::control::PostStartupNote(root_dir_, message);
      log.Info("Waiting", {{"reason", reason}, {"message", message}, {"remedy", kStartupRemedy}});
      if (!note.ok())
        log.Warning("`mooring status` cannot show this wait", {{"err", note.status()}});
      step_.Await(has_ended, absl::InfiniteDuration());
    }
  }

  const std::string root_dir_;
  base::Watched<std::string> step_;
  absl::StatusOr<std::thread> thread_;
};

// Returns the arguments that name configuration files.
std::string ConfigArguments(const std::vector<std::string>& args) {
  std::string text;
  for (size_t i = 0; i < args.size(); ++i) {
    const bool is_value = i > 0 && (args[i - 1] == "--config" || args[i - 1] == "--config-dir");
    if (is_value || absl::StartsWith(args[i], "--config")) absl::StrAppend(&text, " ", args[i]);
  }
  return text;
}

std::string Summary(const AgentStatus& status) {
  std::string text = status.ready ? "Ready" : "Not Ready";
  for (const Wait& wait : status.waits) absl::StrAppend(&text, "; waiting: ", wait.reason);
  return text;
}

// The loop that sends the heartbeats also answers Status(), so systemd's watchdog fires if that
// loop is stuck. A node that waits for the cluster counts as alive, because a restart would not
// help it.
void SuperviseUntilStopped(const kubelet::Agent& agent, const StopSignal& stop) {
  NotifySystemd("READY=1");
  const absl::Duration interval = SystemdInterval().value_or(absl::InfiniteDuration());
  while (!stop.Wait(interval)) NotifySystemd("WATCHDOG=1\nSTATUS=" + Summary(agent.Status()));
  NotifySystemd("STOPPING=1");
}

}  // namespace

int Run(const std::vector<std::string>& args) {
  if (std::ranges::count(args, "--help") + std::ranges::count(args, "-h") > 0) {
    Print(kubelet::RunFlagsHelp());
    return 0;
  }
  const StopSignal stop;
  std::optional<StartupWatch> startup(std::in_place, kubelet::RootDirFromFlags(args));
  startup->Begin("reading the configuration" + ConfigArguments(args));
  absl::StatusOr<kubelet::Options> options = kubelet::OptionsFromFlags(args);
  if (!options.ok()) return Fail(options.status(), kExitUsage);

  startup->Begin("checking the kubeconfigs, the certificate files and the client CA file");
  const auto agent = kubelet::Agent::Create(*std::move(options), {.on_stopped = StopSignal::Raise});
  if (!agent.ok()) {
    return Fail(agent.status(),
                absl::IsResourceExhausted(agent.status()) ? kExitFailure : kExitUsage);
  }
  startup->Begin("locking the certificate directory and opening the ports");
  if (const absl::Status started = (*agent)->Start(); !started.ok()) return Fail(started);
  startup.reset();

  SuperviseUntilStopped(**agent, stop);
  return 0;
}

}  // namespace mooring::cli
