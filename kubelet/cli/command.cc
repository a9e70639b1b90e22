#include "kubelet/cli/command.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/thread/start_thread.h"
#include "base/thread/watched.h"
#include "base/util/text.h"
#include "kube/session/find_kubeconfig.h"

namespace mooring::cli {
namespace {

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

// Returns whether a signal came before the time was up.
bool TakeSignal(absl::Duration timeout) {
  const sigset_t signals = StopSignals();
  const timespec limit = absl::ToTimespec(std::max(timeout, absl::ZeroDuration()));
  const timespec* bound = timeout == absl::InfiniteDuration() ? nullptr : &limit;
  return TEMP_FAILURE_RETRY(sigtimedwait(&signals, nullptr, bound)) > 0;
}

}  // namespace

std::optional<int> ParseFlags(base::FlagSet& flags, const std::vector<std::string>& args) {
  if (const absl::Status status = flags.Parse(args); !status.ok()) return Fail(status, kExitUsage);
  if (!flags.help_wanted()) return std::nullopt;
  Print(flags.Help());
  return 0;
}

int Fail(const absl::Status& error, int code) {
  absl::FPrintF(stderr, "mooring: %s\n", base::Printable(error.message()));
  return code;
}

void Print(absl::string_view text) {
  absl::PrintF("%s", text);
  (void)std::fflush(stdout);
}

void AddKubeconfigFlag(base::FlagSet& flags, std::string* kubeconfig) {
  *kubeconfig = kube::kKubeconfigFromEnvironment;
  flags.Add({.name = "kubeconfig",
             .help = "Reach the cluster as `FILE` says. The default is the files in KUBECONFIG, or "
                     "else the pod's service account.",
             .set = [kubeconfig](absl::string_view path) {
               *kubeconfig = path.empty() ? kube::kKubeconfigFromEnvironment : std::string(path);
               return absl::OkStatus();
             }});
}

struct StopSignal::State {
  [[noreturn]] void ExitAfterSignal(int exit_code) {
    TakeSignal(absl::InfiniteDuration());
    signalled.Set(true);
    absl::SleepFor(kDefaultGrace);
    // A wrapper such as timeout(1) sends each signal twice, and that is only one request.
    while (TakeSignal(absl::ZeroDuration())) {
    }
    TakeSignal(grace.Get() - kDefaultGrace);
    _exit(exit_code);
  }

  base::Watched<bool> signalled;
  base::Watched<absl::Duration> grace;
};

StopSignal::StopSignal(int exit_code) : state_(std::make_shared<State>()) {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  absl::StatusOr<std::thread> thread =
      base::StartThread([state = state_, exit_code] { state->ExitAfterSignal(exit_code); });
  if (thread.ok()) {
    thread->detach();
  } else {
    // The signals' default action still ends the process.
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  }
}

bool StopSignal::Wait(absl::Duration timeout) const {
  return state_->signalled.Await([](bool signalled) { return signalled; }, timeout);
}

void StopSignal::SetGrace(absl::Duration grace) { state_->grace.Set(grace); }

void StopSignal::Raise() { kill(getpid(), SIGTERM); }

}  // namespace mooring::cli
