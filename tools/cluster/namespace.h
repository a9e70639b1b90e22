#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// The private machine in which a local cluster runs. The API server will not proxy to a loopback
// node, so it has a veth interface, node0, that leads nowhere.
namespace mooring::cluster {

inline constexpr char kHostName[] = "testbed";
inline constexpr char kHostAddress[] = "10.99.0.2";
inline constexpr char kHostAddressV6[] = "fd00:99::2";

// Continues the program in new user, network, mount, PID, UTS and IPC namespaces, which takes no
// privilege. The original process stays behind to pass on signals and the exit code. When either
// ends, every process inside is killed. Other threads are not carried over, so call it before
// starting any. Later calls do nothing. The functions below are for use inside, on any thread.
absl::Status EnterNamespace();

// Converts a status from waitpid to the exit code that a shell would report.
int ExitCode(int wait_status);

// Returns a command prefix that runs a program in these namespaces from another terminal.
std::string EnterCommand();

// Makes a directory in memory, with a path short enough for Unix sockets. It is deleted when the
// namespace ends.
absl::StatusOr<std::string> NewDirectory(const std::string& name);

// Returns a port that was never handed out before and that the kernel will not choose by itself.
int NewPort();

// Runs commands of `ip`, one on each line. `network` names a namespace made by "netns add NAME".
absl::Status Ip(const std::string& lines, const std::string& network = "");

// Adds an address to node0, and returns it.
absl::StatusOr<std::string> NewAddress();
absl::StatusOr<std::string> NewAddressV6();

// Adds a line to the namespace's /etc/hosts. There is no DNS.
absl::Status AddHost(const std::string& address, const std::string& name);

// Confines a forked child that is about to become a stock kubelet or containerd, which write
// sysctls and cgroups: /proc/sys and /sys become read-only, /var/lib and /var/log empty, and the
// host's root becomes nobody. Returns the step that failed, or null. Root inside Bazel's sandbox
// has no other user to become, and is refused.
const char* Contain();

// Lets contained programs write in this directory and what it holds.
absl::Status OpenToContained(const std::string& directory);

}  // namespace mooring::cluster
