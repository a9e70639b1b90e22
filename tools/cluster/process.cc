#include "tools/cluster/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sched.h>
#include <sys/mount.h>
#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/util/descriptor.h"
#include "base/util/try.h"
#include "tools/cluster/namespace.h"

namespace mooring::cluster {
namespace {

std::string Variable(const char* name) {
  return std::string(absl::NullSafeStringView(std::getenv(name)));
}

std::string SearchPath() {
  const std::string all = absl::StrCat(Variable("MOORING_BIN"), ":", Variable("KUBEBUILDER_ASSETS"),
                                       ":", Variable("PATH"), ":/usr/sbin:/sbin");
  return absl::StrJoin(absl::StrSplit(all, ':', absl::SkipEmpty()), ":");
}

std::vector<std::string> Environment(std::map<std::string, std::string> variables) {
  variables.emplace("PATH", SearchPath());
  variables.emplace("HOME", "/run");
  for (const char* name : {"ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"}) {
    if (!Variable(name).empty()) variables.emplace(name, Variable(name));
  }
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

std::string Contents(int fd) {
  std::string text;
  std::array<char, 16384> chunk;
  ssize_t size = 0;
  while ((size = pread(fd, chunk.data(), chunk.size(), static_cast<off_t>(text.size()))) > 0) {
    text.append(chunk.data(), size);
  }
  return text;
}

int NewOutput() {
  const int fd = memfd_create("output", MFD_CLOEXEC);
  fcntl(fd, F_SETFL, O_APPEND);
  return fd;
}

// Runs between fork and exec, so it must not allocate. Returns the step that failed, or null.
const char* EnterMachine(const MachineView& machine) {
  if (!machine.network.empty()) {
    const base::Descriptor networks(open("/run/netns", O_PATH | O_CLOEXEC));
    const base::Descriptor network(
        openat(networks.get(), machine.network.c_str(), O_RDONLY | O_CLOEXEC));
    if (setns(network.get(), CLONE_NEWNET) != 0) return "enter its network namespace";
  }
  if (!machine.hostname.empty() &&
      (unshare(CLONE_NEWUTS) != 0 ||
       sethostname(machine.hostname.data(), machine.hostname.size()) != 0)) {
    return "set its host name";
  }
  if (machine.mounts.empty()) return nullptr;
  if (unshare(CLONE_NEWNS) != 0 ||
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
    return "make a mount namespace";
  }
  for (const auto& [path, replacement] : machine.mounts) {
    if (mount(replacement.c_str(), path.c_str(), nullptr, MS_BIND | MS_REC, nullptr) != 0) {
      return "mount its files";
    }
  }
  return nullptr;
}

// Runs between fork and exec, so it must not allocate. Returns the step that failed.
const char* Execute(const Command& command, char** argv, char** env, std::array<int, 3> streams) {
  for (int fd = 0; fd < 3; ++fd) {
    if (dup2(streams[fd], fd) < 0) return "redirect";
  }
  // Ctrl-C is for the parent, which ends its children in its own order.
  setsid();
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  (void)std::signal(SIGPIPE, SIG_DFL);
  if (!command.directory.empty() && chdir(command.directory.c_str()) != 0) return "chdir";
  if (const char* step = EnterMachine(command.machine)) return step;
  if (command.contained) {
    // Opened first, because the contained user may not be able to reach it.
    const int program = open(argv[0], O_RDONLY | O_CLOEXEC);
    if (const char* step = Contain()) return step;
    fexecve(program, argv, env);
  } else {
    execve(argv[0], argv, env);
  }
  return "execute";
}

}  // namespace

absl::StatusOr<std::string> FindTool(const std::string& name) {
  const std::string path = SearchPath();
  for (const absl::string_view directory : absl::StrSplit(path, ':')) {
    std::string candidate = absl::StrCat(directory, "/", name);
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return absl::NotFoundError(absl::StrCat(
      name, " is not in $MOORING_BIN, $KUBEBUILDER_ASSETS or $PATH; tools/setup installs it"));
}

absl::StatusOr<std::unique_ptr<Process>> Process::Start(const Command& command) {
  std::vector<std::string> argv = command.argv;
  if (!absl::StrContains(argv.at(0), '/')) {
    MOORING_ASSIGN(argv[0], FindTool(argv[0]));
  }
  std::vector<std::string> env = Environment(command.env);
  std::vector<char*> argv_pointers = Pointers(argv);
  std::vector<char*> env_pointers = Pointers(env);

  std::unique_ptr<Process> process(new Process);
  process->out_ = NewOutput();
  process->err_ = NewOutput();
  const base::Descriptor input(memfd_create("input", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (pwrite(input.get(), command.input.data(), command.input.size(), 0) < 0 ||
      pipe2(ends.data(), O_CLOEXEC) != 0) {
    return absl::ErrnoToStatus(errno, "prepare a child");
  }
  const base::Descriptor reader(ends[0]);
  base::Descriptor writer(ends[1]);

  struct {
    const char* step;  // A literal, which has the same address in both processes.
    int error;
  } failure{};
  process->pid_ = fork();
  if (process->pid_ < 0) return absl::ErrnoToStatus(errno, "fork");
  if (process->pid_ == 0) {
    failure.step = Execute(command, argv_pointers.data(), env_pointers.data(),
                           {input.get(), process->out_, process->err_});
    failure.error = errno;
    _exit(write(writer.get(), &failure, sizeof failure) < 0 ? 126 : 127);
  }
  writer = {};
  if (read(reader.get(), &failure, sizeof failure) <= 0) return process;
  return absl::ErrnoToStatus(failure.error, absl::StrCat(argv[0], ": cannot ", failure.step));
}

Process::~Process() {
  if (pid_ > 0 && !code_) {
    Signal(SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  close(out_);
  close(err_);
}

void Process::Signal(int signal) {
  // The kernel does not reuse the pid until the child has been waited for.
  if (!code_) kill(pid_, signal);
}

std::optional<int> Process::Wait(absl::Duration timeout) {
  if (code_) return code_;
  const base::Descriptor handle(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
  pollfd exit{.fd = handle.get(), .events = POLLIN};
  const timespec limit = absl::ToTimespec(timeout);
  ppoll(&exit, 1, &limit, nullptr);
  int status = 0;
  if (waitpid(pid_, &status, WNOHANG) == pid_) code_ = ExitCode(status);
  return code_;
}

int Process::Stop(absl::Duration grace) {
  Signal(SIGTERM);
  Signal(SIGCONT);
  if (!Wait(grace)) Signal(SIGKILL);
  return Wait(absl::Minutes(1)).value_or(-1);
}

std::string Process::out() const { return Contents(out_); }
std::string Process::err() const { return Contents(err_); }

absl::StatusOr<Outcome> Run(const Command& command, absl::Duration timeout) {
  MOORING_ASSIGN(const auto process, Process::Start(command));
  const std::optional<int> code = process->Wait(timeout);
  if (code) return Outcome{.code = *code, .out = process->out(), .err = process->err()};
  return absl::DeadlineExceededError(
      absl::StrCat(absl::StrJoin(command.argv, " "), " still runs after ",
                   absl::FormatDuration(timeout), ":\n", Tail(process->err(), 20)));
}

std::string Tail(absl::string_view text, int count) {
  const std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  const auto kept = std::min<ptrdiff_t>(count + 1, std::ssize(lines));
  return absl::StrJoin(lines.end() - kept, lines.end(), "\n");
}

}  // namespace mooring::cluster
