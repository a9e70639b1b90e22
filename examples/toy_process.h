// The toy runtime's system calls: child processes, pipes, terminals and sockets. A failure throws
// std::system_error. Mooring shows a handler's exception to the user of kubectl.
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "mooring/agent.h"

namespace toy {

inline int Check(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

// The two ends of a child's stdin, stdout and stderr.
struct Stdio {
  mooring::Descriptors parent, child;
};

inline Stdio Pipes() {
  std::array<std::array<int, 2>, 3> ends{};
  for (auto& pair : ends) Check(pipe2(pair.data(), O_CLOEXEC), "cannot make a pipe");
  return {{ends[0][1], ends[1][0], ends[2][0]}, {ends[0][0], ends[1][1], ends[2][1]}};
}

inline Stdio Terminal() {
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  const int master = Check(posix_openpt(kFlags), "cannot make a terminal");
  unlockpt(master);
  const auto peer = [&] { return ioctl(master, TIOCGPTPEER, kFlags); };
  return {{master, master}, {peer(), peer(), peer()}};
}

inline int ConnectToLoopback(int port) {
  const int connection = Check(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "no socket");
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const int result =
      connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof(address));
  if (result < 0) close(connection);
  Check(result, "cannot connect to the port");
  return connection;
}

// A child that leads a session of its own. It dies with this object, or with the thread that made
// it. In the second case its own children live on, which a real runtime prevents with a cgroup.
class Process {
 public:
  // Takes over the descriptors in `stdio`.
  Process(mooring::ResolvedContainer run, const std::string& directory, mooring::Descriptors stdio)
      : env_(run.env) {
    std::vector<std::string> env;
    run.env.try_emplace("PATH", "/usr/bin:/bin");
    for (const auto& [name, value] : run.env) env.push_back(absl::StrCat(name, "=", value));
    run.command.insert(run.command.end(), run.args.begin(), run.args.end());
    const std::vector<char*> argv = Pointers(run.command), envp = Pointers(env);
    const std::array<int, 3> ends = {stdio.input, stdio.output, stdio.error};
    if ((pid_ = fork()) == 0) {
      const sigset_t none{};
      sigprocmask(SIG_SETMASK, &none, nullptr);
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      setsid();
      for (const int i : {0, 1, 2}) dup2(ends[i], i);
      ioctl(STDIN_FILENO, TIOCSCTTY, 0);  // This does nothing unless stdin is a terminal.
      if (argv[0] && chdir(directory.c_str()) == 0) execvpe(argv[0], argv.data(), envp.data());
      constexpr absl::string_view kWhy = "cannot run the command\n";
      std::ignore = write(STDERR_FILENO, kWhy.data(), kWhy.size());
      _exit(127);
    }
    for (const int end : ends) close(end);
    Check(pid_, "cannot start a process");
  }

  // Starts a child that writes both outputs to a new file, and reads what is written to Input().
  static std::shared_ptr<Process> WithLog(const mooring::ResolvedContainer& run,
                                          const std::string& directory, const std::string& file) {
    const int log = Check(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), "no log file");
    std::array<int, 2> ends{};
    Check(pipe2(ends.data(), O_CLOEXEC), "cannot make a pipe");
    const mooring::Descriptors stdio{ends[0], log, fcntl(log, F_DUPFD_CLOEXEC, 0)};
    auto process = std::make_shared<Process>(run, directory, stdio);
    process->input_ = ends[1];
    return process;
  }

  // The child is reaped only here, so its ID cannot pass to another process before then.
  ~Process() {
    Signal(SIGKILL);
    waitpid(pid_, nullptr, 0);
    if (input_ >= 0) close(input_);
  }

  const std::map<std::string, std::string>& env() const { return env_; }
  // Returns a new descriptor, which the caller closes.
  int Input() const { return Check(fcntl(input_, F_DUPFD_CLOEXEC, 0), "cannot reach stdin"); }

  void Signal(int signal) const {
    if (kill(-pid_, signal) != 0) kill(pid_, signal);
  }

  // Returns nothing while the child runs.
  std::optional<int> ExitCode() const {
    siginfo_t exit{};
    waitid(P_PID, pid_, &exit, WEXITED | WNOHANG | WNOWAIT);
    if (exit.si_pid == 0) return std::nullopt;
    return exit.si_code == CLD_EXITED ? exit.si_status : 128 + exit.si_status;
  }

  mooring::ContainerStats Stats(const std::string& name) const {
    int64_t nanoseconds = 0, all_pages = 0, resident_pages = 0;
    std::ifstream(absl::StrCat("/proc/", pid_, "/schedstat")) >> nanoseconds;
    std::ifstream(absl::StrCat("/proc/", pid_, "/statm")) >> all_pages >> resident_pages;
    return {name, started_, absl::Nanoseconds(nanoseconds), resident_pages * getpagesize()};
  }

 private:
  static std::vector<char*> Pointers(std::vector<std::string>& words) {
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    return pointers;
  }

  const std::map<std::string, std::string> env_;
  const absl::Time started_ = absl::Now();
  pid_t pid_;
  int input_ = -1;
};

}  // namespace toy
