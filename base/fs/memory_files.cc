#include "base/fs/memory_files.h"

#include <cerrno>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

constexpr int kMaxLinks = 40;

std::string Parent(const std::string& normal) { return NormalPath(normal + "/.."); }

}  // namespace

std::string NormalPath(absl::string_view path) {
  std::vector<absl::string_view> parts;
  for (const absl::string_view part : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    if (part == "..") {
      if (!parts.empty()) parts.pop_back();
    } else if (part != ".") {
      parts.push_back(part);
    }
  }
  return absl::StrCat("/", absl::StrJoin(parts, "/"));
}

absl::StatusOr<std::string> MemoryFiles::ReadUpTo(const std::string& path, size_t limit) {
  const MutexLock lock(mutex_);
  MOORING_ASSIGN(const Entry* entry, Open(path));
  if (entry->kind == FileKind::kDirectory) return absl::ErrnoToStatus(EISDIR, path);
  if (entry->content.size() > limit) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": the file is larger than ", limit >> 20, " MiB"));
  }
  return entry->content;
}

absl::Status MemoryFiles::Write(const std::string& path, absl::string_view content, int mode) {
  const MutexLock lock(mutex_);
  MOORING_ASSIGN(const std::string normal, Follow(path));
  if (KindAt(normal) == FileKind::kDirectory) return absl::ErrnoToStatus(EISDIR, path);
  MOORING_TRY(CheckParent(normal));
  entries_.try_emplace(normal, Entry{FileKind::kRegular, "", mode}).first->second.content =
      std::string(content);
  return absl::OkStatus();
}

absl::Status MemoryFiles::Sync(const std::string& path) {
  const MutexLock lock(mutex_);
  return Open(path).status();
}

absl::Status MemoryFiles::Rename(const std::string& from, const std::string& to) {
  const MutexLock lock(mutex_);
  const std::string source = NormalPath(from);
  const std::string target = NormalPath(to);
  if (KindAt(source) == FileKind::kMissing) return absl::ErrnoToStatus(ENOENT, from);
  if (!Children(source).empty()) return absl::ErrnoToStatus(ENOTSUP, from);
  if (KindAt(target) == FileKind::kDirectory) return absl::ErrnoToStatus(EISDIR, to);
  MOORING_TRY(CheckParent(target));
  Entry entry = std::move(entries_.extract(source).mapped());
  entries_.insert_or_assign(target, std::move(entry));
  return absl::OkStatus();
}

absl::Status MemoryFiles::Symlink(const std::string& target, const std::string& link) {
  const MutexLock lock(mutex_);
  const std::string normal = NormalPath(link);
  MOORING_TRY(CheckParent(normal));
  const bool made = entries_.try_emplace(normal, Entry{FileKind::kSymlink, target, 0777}).second;
  return made ? absl::OkStatus() : absl::ErrnoToStatus(EEXIST, link);
}

absl::StatusOr<std::string> MemoryFiles::ReadLink(const std::string& link) {
  const MutexLock lock(mutex_);
  const auto entry = entries_.find(NormalPath(link));
  if (entry == entries_.end()) return absl::ErrnoToStatus(ENOENT, link);
  if (entry->second.kind != FileKind::kSymlink) return absl::ErrnoToStatus(EINVAL, link);
  return entry->second.content;
}

absl::Status MemoryFiles::Remove(const std::string& path) {
  const MutexLock lock(mutex_);
  const std::string normal = NormalPath(path);
  if (KindAt(normal) == FileKind::kDirectory) return absl::ErrnoToStatus(EISDIR, path);
  entries_.erase(normal);
  return absl::OkStatus();
}

absl::Status MemoryFiles::MakeDirectories(const std::string& path, int mode) {
  const MutexLock lock(mutex_);
  std::vector<std::string> missing;
  MOORING_ASSIGN(std::string normal, Follow(path));
  for (; KindAt(normal) == FileKind::kMissing; normal = Parent(normal)) missing.push_back(normal);
  if (KindAt(normal) != FileKind::kDirectory) return absl::ErrnoToStatus(ENOTDIR, path);
  for (const std::string& name : missing) {
    entries_.emplace(name, Entry{FileKind::kDirectory, "", mode});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> MemoryFiles::List(const std::string& directory) {
  const MutexLock lock(mutex_);
  MOORING_ASSIGN(const std::string normal, Follow(directory));
  const FileKind kind = KindAt(normal);
  if (kind == FileKind::kDirectory) return Children(normal);
  return absl::ErrnoToStatus(kind == FileKind::kMissing ? ENOENT : ENOTDIR, directory);
}

absl::StatusOr<FileKind> MemoryFiles::Kind(const std::string& path) {
  const MutexLock lock(mutex_);
  return KindAt(NormalPath(path));
}

absl::Status MemoryFiles::Put(const std::string& path, absl::string_view content, int mode) {
  MOORING_TRY(MakeDirectories(Parent(path), 0755));
  return Write(path, content, mode);
}

absl::StatusOr<int> MemoryFiles::Mode(const std::string& path) {
  const MutexLock lock(mutex_);
  MOORING_ASSIGN(const Entry* entry, Open(path));
  return entry->mode;
}

absl::StatusOr<std::string> MemoryFiles::Resolve(const std::string& path) {
  const MutexLock lock(mutex_);
  return Follow(path);
}

absl::StatusOr<std::string> MemoryFiles::Follow(const std::string& path) const {
  std::string normal = NormalPath(path);
  for (int links = 0; links < kMaxLinks; ++links) {
    if (KindAt(normal) != FileKind::kSymlink) return normal;
    const std::string& target = entries_.at(normal).content;
    normal =
        NormalPath(absl::StartsWith(target, "/") ? target : absl::StrCat(normal, "/../", target));
  }
  return absl::ErrnoToStatus(ELOOP, path);
}

absl::StatusOr<const MemoryFiles::Entry*> MemoryFiles::Open(const std::string& path) const {
  MOORING_ASSIGN(const std::string normal, Follow(path));
  const auto entry = entries_.find(normal);
  if (entry == entries_.end()) return absl::ErrnoToStatus(ENOENT, path);
  return &entry->second;
}

FileKind MemoryFiles::KindAt(const std::string& normal) const {
  const auto entry = entries_.find(normal);
  return entry == entries_.end() ? FileKind::kMissing : entry->second.kind;
}

absl::Status MemoryFiles::CheckParent(const std::string& normal) const {
  const FileKind kind = KindAt(Parent(normal));
  if (kind == FileKind::kDirectory) return absl::OkStatus();
  return absl::ErrnoToStatus(kind == FileKind::kMissing ? ENOENT : ENOTDIR, normal);
}

std::vector<std::string> MemoryFiles::Children(const std::string& normal) const {
  const std::string prefix = normal == "/" ? normal : normal + "/";
  std::vector<std::string> names;
  for (auto it = entries_.upper_bound(prefix);
       it != entries_.end() && absl::StartsWith(it->first, prefix); ++it) {
    std::string name = it->first.substr(prefix.size());
    if (!absl::StrContains(name, '/')) names.push_back(std::move(name));
  }
  return names;
}

}  // namespace mooring::base
