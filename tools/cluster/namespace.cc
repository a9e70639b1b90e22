#include "tools/cluster/namespace.h"

#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/util/descriptor.h"
#include "base/util/try.h"
#include "tools/cluster/process.h"

namespace mooring::cluster {
namespace {

constexpr uid_t kNobody = 65534;
constexpr char kRefused[] =
    "cannot make namespaces (unprivileged user namespaces must be allowed, and in Docker that "
    "takes --privileged)";

// The outer process sends this to the first process in the namespace. It is global because a
// process is in only one namespace.
struct Entered {
  pid_t outer_pid = 0;
  bool has_nobody = false;
} entered;

std::atomic<int> next_port = 20000;
std::atomic<int> next_address = 0;

bool Put(const char* path, absl::string_view text, int flags = 0) {
  const base::Descriptor file(open(path, O_WRONLY | O_CLOEXEC | flags, 0644));
  return file && write(file.get(), text.data(), text.size()) == std::ssize(text);
}

// Root keeps the other users, so that it can become nobody. Anyone else can map only themselves.
bool MapUsers(pid_t pid, bool& has_nobody) {
  const auto put = [pid](const char* file, const std::string& text) {
    return Put(absl::StrCat("/proc/", pid, "/", file).c_str(), text);
  };
  has_nobody = geteuid() == 0 && put("uid_map", "0 0 65536");
  if (has_nobody) return put("gid_map", "0 0 65536");
  return put("uid_map", absl::StrCat("0 ", geteuid(), " 1")) && put("setgroups", "deny") &&
         put("gid_map", absl::StrCat("0 ", getegid(), " 1"));
}

// Passes signals to `child`, reaps orphans, and exits as the child does.
[[noreturn]] void Supervise(pid_t child, const sigset_t& signals) {
  while (true) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal > 0 && signal != SIGCHLD) kill(child, signal);
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == child) _exit(ExitCode(status));
    }
  }
}

// Returns in a grandchild. Its parent is the namespace's init, whose death ends all that is inside.
absl::Status ForkInside(const sigset_t& signals) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "socketpair");
  }
  base::Descriptor outer(ends[0]);
  const base::Descriptor inner(ends[1]);
  // Unlike unshare, clone works beside a sanitizer's thread, and leaves a parent to map users.
  constexpr int kFlags = CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUTS |
                         CLONE_NEWIPC | SIGCHLD;
  const auto init = static_cast<pid_t>(syscall(SYS_clone, kFlags, 0, 0, 0, 0));
  if (init < 0) return absl::ErrnoToStatus(errno, kRefused);
  if (init > 0) {
    Entered message{.outer_pid = init};
    if (MapUsers(init, message.has_nobody) && write(outer.get(), &message, sizeof message) > 0) {
      Supervise(init, signals);
    }
    const int error = errno;
    kill(init, SIGKILL);
    waitpid(init, nullptr, 0);
    return absl::ErrnoToStatus(error, kRefused);
  }
  outer = {};
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The write fails if the parent died too early to send that signal.
  if (read(inner.get(), &entered, sizeof entered) <= 0 || write(inner.get(), "", 1) < 0) _exit(1);
  const pid_t program = fork();
  if (program < 0) _exit(1);
  if (program > 0) Supervise(program, signals);
  return absl::OkStatus();
}

bool Bind(const char* from, const char* to) {
  return mount(from, to, nullptr, MS_BIND | MS_REC, nullptr) == 0;
}

bool MountEmpty(const char* path) { return mount("tmpfs", path, "tmpfs", 0, nullptr) == 0; }

bool MakeReadOnly(const char* path) {
  mount_attr change{.attr_set = MOUNT_ATTR_RDONLY};
  return Bind(path, path) &&
         mount_setattr(AT_FDCWD, path, AT_RECURSIVE, &change, sizeof change) == 0;
}

absl::Status SetUpFiles() {
  // An empty /run also hides the host's own sockets. resolv.conf may be a link into it.
  const bool done =
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
      mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) == 0 &&
      MountEmpty("/run") && sethostname(kHostName, sizeof kHostName - 1) == 0 &&
      Put("/run/hosts", "127.0.0.1 localhost\n", O_CREAT) && Bind("/run/hosts", "/etc/hosts") &&
      Put("/run/resolv.conf", "nameserver 127.0.0.1\n", O_CREAT) &&
      (Bind("/run/resolv.conf", "/etc/resolv.conf") || errno == ENOENT);
  return done ? absl::OkStatus() : absl::ErrnoToStatus(errno, kRefused);
}

absl::Status SetUpNetwork() {
  MOORING_TRY(Ip(absl::StrFormat(R"(link set lo up
      link add node0 type veth peer name node1
      link set node0 up
      link set node1 up
      address add %s/16 dev node0
      route add default via 10.99.0.1)",
                                 kHostAddress)));
  // A kernel without IPv6 fails only the tests that need it.
  Ip(absl::StrFormat("address add %s/64 dev node0 nodad\nroute add default via fd00:99::1",
                     kHostAddressV6))
      .IgnoreError();
  return absl::OkStatus();
}

}  // namespace

absl::Status EnterNamespace() {
  if (entered.outer_pid != 0) return absl::OkStatus();
  (void)std::fflush(nullptr);
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  const absl::Status forked = ForkInside(signals);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  MOORING_TRY(forked);
  (void)std::signal(SIGPIPE, SIG_IGN);
  MOORING_TRY(SetUpFiles());
  return SetUpNetwork();
}

int ExitCode(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

std::string EnterCommand() {
  return absl::StrCat("nsenter -t ", entered.outer_pid, " -U -n -m --pid=/proc/", entered.outer_pid,
                      "/ns/pid_for_children --preserve-credentials");
}

absl::StatusOr<std::string> NewDirectory(const std::string& name) {
  if (entered.outer_pid == 0) return absl::FailedPreconditionError("call EnterNamespace first");
  std::string path = absl::StrCat("/run/", name.substr(0, 24), "-XXXXXX");
  if (mkdtemp(path.data()) == nullptr || chmod(path.c_str(), 0755) != 0) {
    return absl::ErrnoToStatus(errno, path);
  }
  return path;
}

int NewPort() { return next_port++; }

absl::Status Ip(const std::string& lines, const std::string& network) {
  Command command{.argv = {"ip", "-batch", "-"}, .input = lines + "\n"};
  command.machine.network = network;
  MOORING_ASSIGN(const Outcome ip, Run(command));
  return ip.code == 0 ? absl::OkStatus() : absl::InternalError("ip: " + ip.err);
}

absl::StatusOr<std::string> NewAddress() {
  const int number = next_address++;
  std::string address = absl::StrCat("10.99.", 1 + (number / 250), ".", 1 + (number % 250));
  MOORING_TRY(Ip(absl::StrCat("address add ", address, "/16 dev node0")));
  return address;
}

absl::StatusOr<std::string> NewAddressV6() {
  std::string address = absl::StrCat("fd00:99::1:", absl::Hex(1 + next_address++));
  MOORING_TRY(Ip(absl::StrCat("address add ", address, "/64 dev node0 nodad")));
  return address;
}

absl::Status AddHost(const std::string& address, const std::string& name) {
  const bool done = Put("/run/hosts", absl::StrCat(address, " ", name, "\n"), O_APPEND);
  return done ? absl::OkStatus() : absl::ErrnoToStatus(errno, "/run/hosts");
}

const char* Contain() {
  errno = EPERM;
  if (entered.outer_pid == 0) return "be contained outside the namespace";
  if (unshare(CLONE_NEWNS) != 0 || !MakeReadOnly("/proc/sys") || !MakeReadOnly("/sys") ||
      !MountEmpty("/var/lib") || !MountEmpty("/var/log")) {
    return "hide the host's files";
  }
  if (entered.has_nobody && (setgroups(0, nullptr) != 0 || setgid(kNobody) != 0 ||
                             setuid(kNobody) != 0 || prctl(PR_SET_DUMPABLE, 1) != 0)) {
    return "become nobody";
  }
  // It is root again in a namespace of its own, where the mounts above cannot be undone.
  const char* map = entered.has_nobody ? "0 65534 1" : "0 0 1";
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 || !Put("/proc/self/setgroups", "deny") ||
      !Put("/proc/self/uid_map", map) || !Put("/proc/self/gid_map", map)) {
    return "make a user namespace";
  }
  struct stat sysctls{};
  errno = EPERM;
  if (stat("/proc/sys", &sysctls) != 0 || sysctls.st_uid == 0) {
    return "stop being the host's root (tag the test no-sandbox)";
  }
  return nullptr;
}

absl::Status OpenToContained(const std::string& directory) {
  if (!entered.has_nobody) return absl::OkStatus();
  const auto give = [](const char* path, const struct stat*, int, FTW*) {
    return lchown(path, kNobody, kNobody);
  };
  if (nftw(directory.c_str(), give, 16, FTW_PHYS) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, directory);
}

}  // namespace mooring::cluster
