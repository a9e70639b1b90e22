#include "base/fs/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <poll.h>
#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/util/descriptor.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

absl::Status Failure(absl::string_view verb, const std::string& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", verb, " ", path));
}

absl::Status Check(int result, absl::string_view verb, const std::string& path) {
  return result == 0 ? absl::OkStatus() : Failure(verb, path);
}

absl::string_view WithoutLastSlashes(absl::string_view path) {
  while (path.size() > 1 && path.back() == '/') path.remove_suffix(1);
  return path;
}

// A pipe can be read, as in --config <(command). Opening a named pipe that has no writer would
// block for ever, so a writer gets a moment to appear.
absl::StatusOr<Descriptor> OpenToRead(const std::string& path) {
  constexpr int kWriterGraceMilliseconds = 3000;
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0) return Failure("read", path);
  pollfd readable{.fd = file.get(), .events = POLLIN};
  if (S_ISFIFO(info.st_mode) && poll(&readable, 1, kWriterGraceMilliseconds) == 0) {
    // tee looks without consuming. It gives 0 if there is no writer, and fails if one is only slow.
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return Failure("read", path);
    const Descriptor read_end(ends[0]);
    const Descriptor write_end(ends[1]);
    if (tee(file.get(), write_end.get(), 1, SPLICE_F_NONBLOCK) == 0) {
      return absl::FailedPreconditionError(absl::StrCat(path, " is a pipe that nothing writes to"));
    }
  }
  if (fcntl(file.get(), F_SETFL, 0) != 0) return Failure("read", path);
  return file;
}

class PosixFiles final : public Files {
 public:
  absl::StatusOr<std::string> ReadUpTo(const std::string& path, size_t limit) override {
    MOORING_ASSIGN(const Descriptor file, OpenToRead(path));
    std::string content;
    std::array<char, 8192> buffer{};
    while (content.size() <= limit) {
      const ssize_t size = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size()));
      if (size < 0) return Failure("read", path);
      if (size == 0) return content;
      content.append(buffer.data(), size);
    }
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is larger than the limit of ", limit >> 20, " MiB"));
  }

  absl::Status Write(const std::string& path, absl::string_view content, int mode) override {
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode));
    // A file that was there already may have had a wider mode.
    if (!file || fchmod(file.get(), mode) != 0) return Failure("write", path);
    while (!content.empty()) {
      const ssize_t size = TEMP_FAILURE_RETRY(write(file.get(), content.data(), content.size()));
      if (size < 0) return Failure("write", path);
      content.remove_prefix(size);
    }
    return absl::OkStatus();
  }

  absl::Status Sync(const std::string& path) override {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    return Check(file ? fsync(file.get()) : -1, "sync", path);
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    const std::string both = absl::StrCat(from, " to ", to);
    return Check(rename(from.c_str(), to.c_str()), "rename", both);
  }

  absl::Status Symlink(const std::string& target, const std::string& link) override {
    return Check(symlink(target.c_str(), link.c_str()), "make the link", link);
  }

  absl::StatusOr<std::string> ReadLink(const std::string& link) override {
    std::array<char, PATH_MAX> target{};
    const ssize_t size = readlink(link.c_str(), target.data(), target.size());
    if (size < 0) return Failure("read the link", link);
    return std::string(target.data(), size);
  }

  absl::Status Remove(const std::string& path) override {
    return remove(path.c_str()) == 0 || errno == ENOENT ? absl::OkStatus()
                                                        : Failure("remove", path);
  }

  absl::Status MakeDirectories(const std::string& path, int mode) override {
    if (IsDirectory(path)) return absl::OkStatus();
    if (const std::string target = FollowLinks(*this, path);
        target != path && !ReadLink(target).ok()) {
      return MakeDirectories(target, mode);
    }
    const std::string parent = DirName(path);
    if (parent != path) MOORING_TRY(MakeDirectories(parent, mode));
    const absl::Status made = Check(mkdir(path.c_str(), mode), "make the directory", path);
    // Someone else may have made it meanwhile.
    return made.ok() || IsDirectory(path) ? Sync(parent) : made;
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& directory) override {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(directory.c_str()), closedir);
    if (!stream) return Failure("list", directory);
    std::vector<std::string> names;
    while (true) {
      errno = 0;
      const dirent* entry = readdir(stream.get());  // NOLINT(concurrency-mt-unsafe): not shared.
      if (entry == nullptr) break;
      const absl::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) return Failure("list", directory);
    std::sort(names.begin(), names.end());
    return names;
  }

  absl::StatusOr<FileKind> Kind(const std::string& path) override {
    struct stat info{};
    if (lstat(path.c_str(), &info) != 0) {
      if (errno == ENOENT) return FileKind::kMissing;
      return Failure("look at", path);
    }
    if (S_ISREG(info.st_mode)) return FileKind::kRegular;
    if (S_ISDIR(info.st_mode)) return FileKind::kDirectory;
    if (S_ISLNK(info.st_mode)) return FileKind::kSymlink;
    return S_ISSOCK(info.st_mode) ? FileKind::kSocket : FileKind::kOther;
  }

 private:
  static bool IsDirectory(const std::string& path) {
    struct stat info{};
    return stat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode);
  }
};

}  // namespace

std::shared_ptr<Files> RealFiles() { return std::make_shared<PosixFiles>(); }

std::string FollowLinks(Files& files, std::string path) {
  constexpr int kMaxLinks = 40;  // As in Linux.
  for (int links = 0; links < kMaxLinks; ++links) {
    const absl::StatusOr<std::string> target = files.ReadLink(path);
    if (!target.ok()) break;
    path = JoinPath(DirName(path), *target);
  }
  return path;
}

absl::Status ReplaceFile(Files& files, const std::string& path_or_link, absl::string_view content,
                         int mode) {
  const std::string path = FollowLinks(files, path_or_link);
  if (files.ReadLink(path).ok()) return absl::ErrnoToStatus(ELOOP, "cannot write " + path_or_link);
  const std::string temporary = JoinPath(DirName(path), absl::StrCat(".", BaseName(path), ".tmp"));
  absl::Status status = files.Write(temporary, content, mode);
  if (status.ok()) status = files.Sync(temporary);
  if (status.ok()) status = files.Rename(temporary, path);
  if (status.ok()) return files.Sync(DirName(path));
  files.Remove(temporary).IgnoreError();
  return status;
}

std::string DirName(absl::string_view path) {
  path = WithoutLastSlashes(path);
  const size_t slash = path.rfind('/');
  return slash == absl::string_view::npos
             ? "."
             : std::string(WithoutLastSlashes(path.substr(0, slash + 1)));
}

std::string BaseName(absl::string_view path) {
  path = WithoutLastSlashes(path);
  return std::string(path == "/" ? path : path.substr(path.rfind('/') + 1));
}

std::string JoinPath(absl::string_view directory, absl::string_view path) {
  if (directory.empty() || absl::StartsWith(path, "/")) return std::string(path);
  return absl::StrCat(directory, absl::EndsWith(directory, "/") ? "" : "/", path);
}

}  // namespace mooring::base
