#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::base {

inline constexpr size_t kMaxFileSize = size_t{1} << 20;

enum class FileKind { kMissing, kRegular, kDirectory, kSymlink, kSocket, kOther };

// A file system. Every call may block, so call it off the loop; any thread will do. Errors name the
// path; a missing file is NotFound and a full disk ResourceExhausted. Content outlasts a power cut
// only after Sync of the file, and a name only after Sync of its directory.
class Files {
 public:
  virtual ~Files() = default;

  // Follows links. Refuses a file over `limit`, which is a whole number of MiB, and a pipe that no
  // process writes to.
  virtual absl::StatusOr<std::string> ReadUpTo(const std::string& path, size_t limit) = 0;
  absl::StatusOr<std::string> Read(const std::string& path) { return ReadUpTo(path, kMaxFileSize); }
  // Creates the file or truncates it.
  virtual absl::Status Write(const std::string& path, absl::string_view content, int mode) = 0;
  virtual absl::Status Sync(const std::string& path) = 0;
  virtual absl::Status Rename(const std::string& from, const std::string& to) = 0;
  virtual absl::Status Symlink(const std::string& target, const std::string& link) = 0;
  virtual absl::StatusOr<std::string> ReadLink(const std::string& link) = 0;
  // Succeeds if the file is missing already.
  virtual absl::Status Remove(const std::string& path) = 0;
  // Makes the directory and its parents, and syncs them. Succeeds if it exists already.
  virtual absl::Status MakeDirectories(const std::string& path, int mode) = 0;
  // The names of the entries, sorted.
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& directory) = 0;
  // Does not follow a link.
  virtual absl::StatusOr<FileKind> Kind(const std::string& path) = 0;
};

std::shared_ptr<Files> RealFiles();

// Where `path` leads if it is a symbolic link or a chain of them, whether or not anything is there.
std::string FollowLinks(Files& files, std::string path);

// Writes a temporary file, syncs it, renames it to `path` and syncs the directory. If `path` is a
// symbolic link, the link stays and its target is replaced.
absl::Status ReplaceFile(Files& files, const std::string& path, absl::string_view content,
                         int mode);

// These look at the text alone, and not at the disk. JoinPath returns `path` itself if that is
// absolute.
std::string DirName(absl::string_view path);
std::string BaseName(absl::string_view path);
std::string JoinPath(absl::string_view directory, absl::string_view path);

}  // namespace mooring::base
