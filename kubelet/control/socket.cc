#include "kubelet/control/socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include <cerrno>
#include <fstream>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/fs/directory_lock.h"
#include "base/fs/files.h"
#include "base/util/try.h"

namespace mooring::kubelet::control {
namespace {

constexpr char kSocketName[] = "control.sock";

// Binds or connects. A socket's path may have only 107 bytes, so a longer one goes through the
// directory's descriptor, which needs /proc.
base::Descriptor OpenSocket(const std::string& path, const base::Descriptor& directory,
                            int (*operation)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string name = path.size() < sizeof(address.sun_path)
                               ? path
                               : absl::StrCat("/proc/self/fd/", directory.get(), "/", kSocketName);
  name.copy(address.sun_path, name.size());
  base::Descriptor fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (fd && operation(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0)
    return fd;
  return {};
}

FileId IdOf(const struct stat& info) { return {info.st_dev, info.st_ino}; }

std::optional<FileId> IdAt(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return std::nullopt;
  return IdOf(info);
}

bool IsAt(const base::Descriptor& file, const std::string& path) {
  struct stat info{};
  return fstat(file.get(), &info) == 0 && IdOf(info) == IdAt(path);
}

}  // namespace

std::string Directory(const std::string& root_dir) { return base::JoinPath(root_dir, "mooring"); }

std::string SocketPath(const std::string& root_dir) {
  return base::JoinPath(Directory(root_dir), kSocketName);
}

absl::StatusOr<Listener> Listen(const std::string& root_dir, Claim previous) {
  const std::string directory = Directory(root_dir);
  const std::string path = SocketPath(root_dir);
  std::shared_ptr<const base::Descriptor> lock = previous.directory_lock;
  if (!lock || !IsAt(*lock, directory)) {
    MOORING_TRY(base::RealFiles()->MakeDirectories(root_dir, 0755));
    MOORING_ASSIGN(base::Descriptor locked, base::LockDirectory(directory, 0700));
    lock = std::make_shared<const base::Descriptor>(std::move(locked));
  } else if (previous.socket_file && previous.socket_file == IdAt(path)) {
    return Listener{.claim = std::move(previous)};
  }
  MOORING_TRY(base::RealFiles()->Remove(path));
  if (fchmod(lock->get(), 0700) == 0) {
    base::Descriptor socket = OpenSocket(path, *lock, bind);
    if (socket && listen(socket.get(), SOMAXCONN) == 0) {
      return Listener{{std::move(lock), IdAt(path)}, std::move(socket)};
    }
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot listen on ", path));
  }
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot set the mode of ", directory));
}

absl::StatusOr<base::Descriptor> Connect(const std::string& root_dir) {
  const base::Descriptor directory(
      open(Directory(root_dir).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (directory) {
    if (base::Descriptor connection = OpenSocket(SocketPath(root_dir), directory, connect))
      return connection;
  }
  const int error = errno;
  if (error == ENOENT || error == ENOTDIR || error == ECONNREFUSED) {
    return absl::NotFoundError(absl::StrCat("no agent is listening on ", SocketPath(root_dir)));
  }
  return absl::ErrnoToStatus(error, absl::StrCat("cannot connect to ", SocketPath(root_dir)));
}

bool IsLocked(const std::string& directory) {
  const std::optional<FileId> id = IdAt(directory);
  if (!id) return false;
  // A line reads "1: FLOCK  ADVISORY  WRITE 2871 fe:00:10953 0 EOF".
  const std::string file =
      absl::StrFormat(" %02x:%02x:%d ", major(id->device), minor(id->device), id->inode);
  std::ifstream locks("/proc/locks");
  for (std::string line; std::getline(locks, line);) {
    if (absl::StrContains(line, " FLOCK ") && absl::StrContains(line, file)) return true;
  }
  return false;
}

}  // namespace mooring::kubelet::control
