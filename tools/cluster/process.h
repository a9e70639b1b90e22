#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace mooring::cluster {

// Returns the path of a program in $MOORING_BIN, $KUBEBUILDER_ASSETS or $PATH.
absl::StatusOr<std::string> FindTool(const std::string& name);

// How the machine looks to one program. By default it sees the test's own machine.
struct MachineView {
  // Each key is an existing path, such as /etc/hosts, and its value is mounted over it.
  std::map<std::string, std::string> mounts;
  std::string hostname;
  // The name of a network namespace made by Ip("netns add NAME").
  std::string network;
};

struct Command {
  std::vector<std::string> argv;  // A first word with no slash is looked up by FindTool.
  // The child gets only these variables, PATH, HOME and the sanitizers' options.
  std::map<std::string, std::string> env;
  std::string input;
  std::string directory;   // The working directory. The default is the caller's.
  bool contained = false;  // See Contain in namespace.h.
  MachineView machine;
};

struct Outcome {
  int code = 0;  // 128 + N after signal N.
  std::string out;
  std::string err;
};

// A child process, with its output kept in memory. Destruction kills it, and so does the end of the
// namespace. Use it from one thread at a time.
class Process {
 public:
  static absl::StatusOr<std::unique_ptr<Process>> Start(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  int pid() const { return pid_; }
  void Signal(int signal);
  bool Running() { return !Wait(absl::ZeroDuration()); }
  // Returns its exit code, or nothing if it still runs after `timeout`.
  std::optional<int> Wait(absl::Duration timeout);
  // Sends SIGTERM, then SIGKILL if `grace` passes. Returns the exit code.
  int Stop(absl::Duration grace = absl::Seconds(30));

  // These return what it has written so far.
  std::string out() const;
  std::string err() const;

 private:
  Process() = default;

  int pid_ = -1;
  int out_ = -1;
  int err_ = -1;
  std::optional<int> code_;
};

// Runs a command until it exits. Fails only if it cannot start or is still running after `timeout`.
absl::StatusOr<Outcome> Run(const Command& command, absl::Duration timeout = absl::Minutes(2));

// Returns the last `count` lines.
std::string Tail(absl::string_view text, int count);

}  // namespace mooring::cluster
