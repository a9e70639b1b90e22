#include "base/fs/directory_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

#include "base/fs/files.h"
#include "base/util/try.h"

namespace mooring::base {

absl::StatusOr<Descriptor> LockDirectory(const std::string& path, int mode) {
  MOORING_TRY(RealFiles()->MakeDirectories(path, mode));
  Descriptor directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory && flock(directory.get(), LOCK_EX | LOCK_NB) == 0) return directory;
  if (errno == EWOULDBLOCK) {
    return absl::FailedPreconditionError(
        absl::StrCat(path, " is locked: another copy of Mooring is using it"));
  }
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot lock ", path));
}

}  // namespace mooring::base
