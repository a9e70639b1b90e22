#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/config/flags.h"

namespace mooring::cli {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

// The remedy for a step of `mooring run` that hangs before the Agent has started.
inline constexpr char kStartupRemedy[] =
    "check that these are not pipes or devices (ls -lL) and that their disk answers (dmesg)";

// Returns an exit code if it has printed the help or an error, and the command should end:
//   if (std::optional<int> code = ParseFlags(flags, args)) return *code;
std::optional<int> ParseFlags(base::FlagSet& flags, const std::vector<std::string>& args);

// Prints the error as one line on stderr and returns `code`.
int Fail(const absl::Status& error, int code = kExitFailure);

// Writes to stdout and flushes.
void Print(absl::string_view text);

// Adds --kubeconfig for a command that is a client of the cluster. Without the flag, `*kubeconfig`
// selects the files in KUBECONFIG, or else the pod's service account.
void AddKubeconfigFlag(base::FlagSet& flags, std::string* kubeconfig);

// Turns SIGINT and SIGTERM into something to wait for, and makes sure that they end the process. If
// the command has not returned 0.8 s after a signal, for example because it is blocked on a file,
// the process exits with `exit_code`. That loses nothing, since every stored file is replaced
// atomically. Make it before starting any thread, so that they all inherit the blocked signals.
class StopSignal {
 public:
  static constexpr absl::Duration kDefaultGrace = absl::Milliseconds(800);

  explicit StopSignal(int exit_code = 0);

  // Returns whether a signal has come, waiting up to `timeout` for one.
  bool Wait(absl::Duration timeout = absl::InfiniteDuration()) const;
  // Changes the time that the command gets after a signal. A further signal ends it early.
  void SetGrace(absl::Duration grace);
  // Acts as SIGTERM does. Safe on any thread.
  static void Raise();

 private:
  struct State;
  const std::shared_ptr<State> state_;
};

}  // namespace mooring::cli
