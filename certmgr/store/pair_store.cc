#include "certmgr/store/pair_store.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/keys/key_ring.h"
#include "base/util/try.h"

namespace mooring::certmgr {
namespace {

constexpr absl::string_view kTimeFormat = "-%Y-%m-%d-%H-%M-%S.pem";

bool Same(const base::KeyPair& a, const base::KeyPair& b) {
  return base::ToPem(a.chain) == base::ToPem(b.chain);
}

bool IsDated(absl::string_view name, absl::string_view prefix) {
  absl::Time time;
  return absl::ConsumePrefix(&name, prefix) && absl::ParseTime(kTimeFormat, name, &time, nullptr);
}

}  // namespace

absl::StatusOr<StoredPair> ReadPair(base::Files& files, const std::string& certificate_path,
                                    const std::string& key_path) {
  MOORING_ASSIGN(const std::string chain, files.Read(certificate_path));
  const bool one_file = key_path == certificate_path;
  MOORING_ASSIGN(const std::string key,
                 one_file ? absl::StatusOr<std::string>(chain) : files.Read(key_path));
  auto pair = base::LoadKeyPair(chain, key);
  if (pair.ok()) return StoredPair{*std::move(pair), certificate_path};
  return absl::DataLossError(absl::StrCat(certificate_path, one_file ? "" : " with " + key_path,
                                          ": ", pair.status().message()));
}

absl::StatusOr<std::string> UnusedName(base::Files& files, const std::string& path,
                                       absl::string_view label) {
  for (int n = 1;; ++n) {
    std::string name = absl::StrCat(path, ".", label, "-", n);
    MOORING_ASSIGN(const base::FileKind kind, files.Kind(name));
    if (kind == base::FileKind::kMissing) return name;
  }
}

absl::Status SetAside(base::Files& files, const std::string& path_or_link) {
  const std::string path = base::FollowLinks(files, path_or_link);
  MOORING_ASSIGN(const std::string name, UnusedName(files, path, "damaged"));
  return files.Rename(path, name);
}

PairStore::PairStore(std::shared_ptr<base::Files> files, std::string directory,
                     absl::string_view prefix)
    : files_(std::move(files)), directory_(std::move(directory)), prefix_(prefix) {}

std::string PairStore::Path(absl::string_view suffix) const {
  return base::JoinPath(directory_, absl::StrCat(prefix_, suffix));
}

absl::StatusOr<std::vector<std::string>> PairStore::DatedPaths() const {
  MOORING_ASSIGN(const std::vector<std::string> names, files_->List(directory_));
  std::vector<std::string> paths;
  for (const std::string& name : names) {
    if (IsDated(name, prefix_)) paths.push_back(base::JoinPath(directory_, name));
  }
  return paths;
}

PairStore::Contents PairStore::Read() const {
  Contents contents;
  const auto loaded = [&contents](const absl::Status& status) {
    if (!status.ok() && !absl::IsNotFound(status)) contents.problems.push_back(status);
    return status.ok();
  };
  const auto add = [&](const std::string& certificate_path, const std::string& key_path) {
    absl::StatusOr<StoredPair> other = ReadPair(*files_, certificate_path, key_path);
    if (!loaded(other.status())) return;
    if (contents.current && Same(*contents.current->pair, *other->pair)) return;
    contents.others.push_back(*std::move(other));
  };
  if (auto current = ReadPair(*files_, current_path(), current_path()); loaded(current.status())) {
    contents.current = *std::move(current);
  }
  if (const auto paths = DatedPaths(); loaded(paths.status())) {
    for (auto it = paths->rbegin(); it != paths->rend(); ++it) add(*it, *it);
  }
  add(Path(".crt"), Path(".key"));  // Where kubelets kept the pair before they rotated it.
  // The kubelet names files in local time, so names alone do not give the order.
  std::sort(contents.others.begin(), contents.others.end(), [](const auto& a, const auto& b) {
    return std::tie(a.pair->leaf().not_before, a.path) >
           std::tie(b.pair->leaf().not_before, b.path);
  });
  return contents;
}

absl::Status PairStore::Save(const base::KeyPair& pair, absl::Time now) const {
  MOORING_TRY(files_->MakeDirectories(directory_, 0755));
  MOORING_TRY(SetDamagedAside());
  const Contents before = Read();
  // If the current pair is a plain file and not a link to a dated one, the rename would lose it.
  if (before.current) MOORING_TRY(EnsureDatedFile(*before.current->pair, now).status());
  MOORING_ASSIGN(const std::string path, EnsureDatedFile(pair, now));
  MOORING_TRY(PointCurrentAt(path));

  const base::KeyPair* previous = before.current ? before.current->pair.get() : nullptr;
  for (const StoredPair& other : before.others) {
    if (previous == nullptr || Same(*previous, pair)) previous = other.pair.get();
  }
  // A move into a key store must leave no key in a file, and a move out of one no key in the store.
  if (previous != nullptr &&
      base::KeyRing::LocationOf(*previous->key) != base::KeyRing::LocationOf(*pair.key)) {
    previous = nullptr;
  }
  Prune(path, previous);
  return absl::OkStatus();
}

absl::Status PairStore::SetDamagedAside() const {
  MOORING_ASSIGN(std::vector<std::string> paths, DatedPaths());
  for (const std::string& link : {current_path(), Path("-updated.pem")}) {
    MOORING_ASSIGN(const base::FileKind kind, files_->Kind(link));
    if (kind == base::FileKind::kMissing || kind == base::FileKind::kSymlink) continue;
    if (link != current_path() || !ReadPair(*files_, link, link).ok()) {
      MOORING_TRY(SetAside(*files_, link));
    }
  }
  for (const std::string& path : paths) {
    if (absl::IsDataLoss(ReadPair(*files_, path, path).status())) {
      MOORING_TRY(SetAside(*files_, path));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> PairStore::EnsureDatedFile(const base::KeyPair& pair,
                                                       absl::Time now) const {
  MOORING_ASSIGN(const std::vector<std::string> paths, DatedPaths());
  for (const std::string& path : paths) {
    const absl::StatusOr<StoredPair> stored = ReadPair(*files_, path, path);
    if (!stored.ok() || !Same(*stored->pair, pair)) continue;
    // Whoever wrote it may have been stopped before it was on the disk.
    MOORING_TRY(files_->Sync(path));
    MOORING_TRY(files_->Sync(directory_));
    return path;
  }
  std::string path;
  do {
    path = Path(absl::FormatTime(kTimeFormat, now, absl::UTCTimeZone()));
    now += absl::Seconds(1);
  } while (std::find(paths.begin(), paths.end(), path) != paths.end());
  MOORING_TRY(
      base::ReplaceFile(*files_, path, base::ToPem(pair.chain) + pair.key->StoredForm(), 0600));
  MOORING_TRY(ReadPair(*files_, path, path).status());
  return path;
}

absl::Status PairStore::PointCurrentAt(const std::string& path) const {
  const std::string updated = Path("-updated.pem");
  MOORING_TRY(files_->Remove(updated));
  // Relative, so that the directory can be moved, or mounted elsewhere.
  MOORING_TRY(files_->Symlink(base::BaseName(path), updated));
  MOORING_TRY(files_->Rename(updated, current_path()));
  return files_->Sync(directory_);
}

void PairStore::Prune(const std::string& current, const base::KeyPair* previous) const {
  for (const std::string& path : DatedPaths().value_or(std::vector<std::string>())) {
    if (path == current) continue;
    const absl::StatusOr<StoredPair> stored = ReadPair(*files_, path, path);
    if (!stored.ok() || (previous != nullptr && Same(*stored->pair, *previous))) continue;
    files_->Remove(path).IgnoreError();  // The next Save tries again.
  }
  // A write that was cut short may have left a key in a temporary file.
  for (const std::string& entry : files_->List(directory_).value_or(std::vector<std::string>())) {
    absl::string_view name = entry;
    if (absl::ConsumePrefix(&name, ".") && absl::ConsumeSuffix(&name, ".tmp") &&
        IsDated(name, prefix_))
      files_->Remove(base::JoinPath(directory_, entry)).IgnoreError();
  }
}

}  // namespace mooring::certmgr
