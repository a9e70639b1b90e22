#include "kubelet/control/socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>

#include "absl/strings/str_format.h"
#include "base/fs/directory_lock.h"
#include "base/fs/files.h"
#include "base/util/try.h"

namespace mooring::kubelet::control {
namespace {

constexpr char kSocketName[] = "control.sock";

// Binds or connects. A socket's path may have only 107 bytes, so it goes through the directory's
// descriptor, however deep that is.
base::Descriptor OpenSocket(const base::Descriptor& directory,
                            int (*operation)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  absl::SNPrintF(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", directory.get(),
                 kSocketName);
  base::Descriptor fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (fd && operation(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0)
    return fd;
  return {};
}

}  // namespace

std::string Directory(const std::string& root_dir) { return base::JoinPath(root_dir, "mooring"); }

absl::StatusOr<Listener> Listen(const std::string& root_dir) {
  const std::string directory = Directory(root_dir);
  const std::string path = base::JoinPath(directory, kSocketName);
  Listener listener;
  MOORING_TRY(base::RealFiles()->MakeDirectories(root_dir, 0755));
  MOORING_ASSIGN(listener.directory_lock, base::LockDirectory(directory, 0700));
  MOORING_TRY(base::RealFiles()->Remove(path));
  if (fchmod(listener.directory_lock.get(), 0700) == 0) {
    listener.socket = OpenSocket(listener.directory_lock, bind);
    if (listener.socket && listen(listener.socket.get(), SOMAXCONN) == 0) return listener;
  }
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot listen on ", path));
}

absl::StatusOr<base::Descriptor> Connect(const std::string& root_dir) {
  const std::string directory = Directory(root_dir);
  const base::Descriptor handle(open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (handle) {
    if (base::Descriptor connection = OpenSocket(handle, connect)) return connection;
  }
  const int error = errno;
  const std::string path = base::JoinPath(directory, kSocketName);
  if (error == ENOENT || error == ECONNREFUSED) {
    return absl::UnavailableError(absl::StrCat("no agent is listening on ", path));
  }
  return absl::ErrnoToStatus(error, absl::StrCat("cannot connect to ", path));
}

}  // namespace mooring::kubelet::control
