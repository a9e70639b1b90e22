#include "e2e/harness/task_limit.h"

#include <sys/resource.h>

#include <cerrno>
#include <cstdint>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {

// RLIMIT_NPROC counts the threads of a user, and exempts the machine's root. So root gives the
// program a real user of its own, and anyone else gives it a user namespace of its own.
void StartWithTaskLimit(Node& node, const std::vector<std::string>& program, int tasks) {
  std::ifstream map("/proc/self/uid_map");
  int64_t mapped_users = 0;
  map >> mapped_users >> mapped_users >> mapped_users;
  const int user = cluster::NewPort();  // Any number that no other node has.
  std::vector<std::string> argv = {"unshare", "--map-root-user"};
  if (mapped_users > user) argv = {"setpriv", absl::StrCat("--ruid=", user)};
  argv.insert(argv.end(), {"prlimit", absl::StrCat("--nproc=", tasks)});
  argv.insert(argv.end(), program.begin(), program.end());
  node.Start(argv);
  node.AwaitServing();
}

void SetTaskLimit(Node& node, int tasks) {
  const int pid = node.process().pid();
  rlimit limit{};
  if (prlimit(pid, RLIMIT_NPROC, nullptr, &limit) == 0) {
    limit.rlim_cur = tasks;
    if (prlimit(pid, RLIMIT_NPROC, &limit, nullptr) == 0) return;
  }
  Must(absl::ErrnoToStatus(errno, "cannot set the limit on tasks"));
}

}  // namespace mooring::e2e
