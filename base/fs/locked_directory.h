#pragma once

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "base/fs/files.h"

namespace mooring::base {

// Ties the writes to a directory to its lock, which keeps a second copy of Mooring out.
//
// A write through files() below the directory happens only while the lock is held, and fails if
// another process holds it. The lock is taken again if the directory has been replaced. A write
// that is still running when this object is destroyed keeps the lock until it returns.
class LockedDirectory {
 public:
  // Touches nothing yet. `mode` is for making the directory. Tests may wrap RealFiles in `files`.
  LockedDirectory(std::string path, int mode, std::shared_ptr<Files> files = RealFiles());
  LockedDirectory(const LockedDirectory&) = delete;
  LockedDirectory& operator=(const LockedDirectory&) = delete;
  // Gives the remaining users of files() half a second to finish, and refuses their later writes.
  ~LockedDirectory();

  // Makes the directory if necessary and takes the lock, as LockDirectory does. If the disk has not
  // answered after ten seconds this returns OK, and the first write takes the lock instead.
  absl::Status Lock();
  // The same, except that a directory that does not exist is left alone.
  absl::Status LockIfPresent();

  // The whole file system. It may outlive this object.
  std::shared_ptr<Files> files() const;

 private:
  struct State;
  class GuardedFiles;
  const std::shared_ptr<State> state_;
};

}  // namespace mooring::base
