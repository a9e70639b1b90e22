#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fs/files.h"
#include "base/thread/mutex.h"

namespace mooring::base {

// Files that live as long as this object. It starts with the root directory alone, takes a relative
// path as starting there, and follows a link only where it is a path's last part.
class MemoryFiles final : public Files {
 public:
  absl::StatusOr<std::string> ReadUpTo(const std::string& path, size_t limit) override;
  absl::Status Write(const std::string& path, absl::string_view content, int mode) override;
  absl::Status Sync(const std::string& path) override;
  absl::Status Rename(const std::string& from, const std::string& to) override;
  absl::Status Symlink(const std::string& target, const std::string& link) override;
  absl::StatusOr<std::string> ReadLink(const std::string& link) override;
  absl::Status Remove(const std::string& path) override;
  absl::Status MakeDirectories(const std::string& path, int mode) override;
  absl::StatusOr<std::vector<std::string>> List(const std::string& directory) override;
  absl::StatusOr<FileKind> Kind(const std::string& path) override;

  // Writes the file, after making its directories.
  absl::Status Put(const std::string& path, absl::string_view content, int mode = 0600);
  // The mode that the file or directory was made with.
  absl::StatusOr<int> Mode(const std::string& path);
  // The absolute path that `path` leads to, whether or not anything is there.
  absl::StatusOr<std::string> Resolve(const std::string& path);

 private:
  struct Entry {
    FileKind kind;
    std::string content;  // A link's target.
    int mode;
  };

  absl::StatusOr<std::string> Follow(const std::string& path) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<const Entry*> Open(const std::string& path) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  FileKind KindAt(const std::string& normal) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckParent(const std::string& normal) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<std::string> Children(const std::string& normal) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  std::map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_) = {
      {"/", {FileKind::kDirectory, "", 0755}}};
};

// Returns the path in absolute form, without ".", ".." or repeated slashes.
std::string NormalPath(absl::string_view path);

}  // namespace mooring::base
