#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/config/flags.h"
#include "base/util/descriptor.h"

namespace mooring::cli {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

// The exit code if the command is over, having printed its help or what is wrong with its flags:
//   if (std::optional<int> code = ParseFlags(flags, args)) return *code;
std::optional<int> ParseFlags(base::FlagSet& flags, const std::vector<std::string>& args);

// Prints the error as one line on stderr and returns `code`.
int Fail(const absl::Status& error, int code = kExitFailure);

// Writes to stdout and flushes.
void Print(absl::string_view text);

// Turns SIGINT and SIGTERM into something to wait for. Make it before starting any thread, so that
// all inherit the blocked signals. They stay blocked afterwards.
class StopSignal {
 public:
  StopSignal();

  // Whether a signal or Raise() came within the time. Each one ends one Wait.
  bool Wait(absl::Duration timeout = absl::InfiniteDuration());
  // Ends a Wait as a signal would. Any thread.
  void Raise();

 private:
  base::Descriptor signals_;
  base::Descriptor raised_;
};

}  // namespace mooring::cli
