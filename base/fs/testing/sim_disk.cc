#include "base/fs/testing/sim_disk.h"

#include <cerrno>
#include <stdexcept>
#include <utility>

#include "base/util/try.h"

namespace mooring::sim {
namespace {

using base::NormalPath;

// Short of any certificate, whose length varies with its signature and so must not matter.
constexpr uint64_t kLongestTornWrite = 200;

std::string Parent(const std::string& path) { return NormalPath(path + "/.."); }

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::logic_error(status.ToString());
}

}  // namespace

absl::StatusOr<std::string> SimDisk::ReadUpTo(const std::string& path, size_t limit) {
  MOORING_TRY(Usable(path));
  return live_->ReadUpTo(path, limit);
}

absl::StatusOr<std::string> SimDisk::ReadLink(const std::string& link) {
  MOORING_TRY(Usable(link));
  return live_->ReadLink(link);
}

absl::StatusOr<std::vector<std::string>> SimDisk::List(const std::string& directory) {
  MOORING_TRY(Usable(directory));
  return live_->List(directory);
}

absl::StatusOr<base::FileKind> SimDisk::Kind(const std::string& path) {
  MOORING_TRY(Usable(path));
  return live_->Kind(path);
}

absl::Status SimDisk::Write(const std::string& path, absl::string_view content, int mode) {
  MOORING_TRY(Step(path));
  if (full_) content = "";
  MOORING_TRY(live_->Write(path, content, mode));
  Store(live_->Resolve(path).value(), content, mode);
  return full_ ? absl::ErrnoToStatus(ENOSPC, path) : absl::OkStatus();
}

absl::Status SimDisk::Sync(const std::string& path) {
  MOORING_TRY(Step(path));
  MOORING_TRY(live_->Sync(path));
  const std::string normal = live_->Resolve(path).value();
  if (const auto file = names_.find(normal); file != names_.end()) {
    file->second->synced = file->second->content;
  } else {
    Commit([&normal](const std::string& name) { return Parent(name) == normal; });
  }
  return absl::OkStatus();
}

absl::Status SimDisk::Rename(const std::string& from, const std::string& to) {
  MOORING_TRY(Step(from));
  if (directories_.contains(NormalPath(from))) return absl::ErrnoToStatus(ENOTSUP, from);
  MOORING_TRY(live_->Rename(from, to));
  Record({NormalPath(from), NormalPath(to), names_.at(NormalPath(from))});
  return absl::OkStatus();
}

absl::Status SimDisk::Symlink(const std::string& target, const std::string& link) {
  MOORING_TRY(Step(link));
  if (full_) return absl::ErrnoToStatus(ENOSPC, link);
  MOORING_TRY(live_->Symlink(target, link));
  Record({"", NormalPath(link), std::make_shared<Inode>(Inode{true, 0, target, target})});
  return absl::OkStatus();
}

absl::Status SimDisk::Remove(const std::string& path) {
  MOORING_TRY(Step(path));
  MOORING_TRY(live_->Remove(path));
  if (names_.contains(NormalPath(path))) Record({.from = NormalPath(path)});
  return absl::OkStatus();
}

absl::Status SimDisk::MakeDirectories(const std::string& path, int mode) {
  MOORING_TRY(Usable(path));
  if (directories_.contains(NormalPath(path))) return absl::OkStatus();
  MOORING_TRY(Step(path));
  if (full_) return absl::ErrnoToStatus(ENOSPC, path);
  MOORING_TRY(live_->MakeDirectories(path, mode));
  AddDirectories(path, mode);
  return absl::OkStatus();
}

void SimDisk::Put(const std::string& path, absl::string_view content, int mode) {
  Must(live_->Put(path, content, mode));
  AddDirectories(Parent(path), 0755);
  const std::string normal = live_->Resolve(path).value();
  Store(normal, content, mode);
  names_.at(normal)->synced = std::string(content);
  Commit([&normal](const std::string& name) { return name == normal; });
}

void SimDisk::Erase(const std::string& path) {
  Must(live_->Remove(path));
  const std::string normal = NormalPath(path);
  Record({.from = normal});
  Commit([&normal](const std::string& name) { return name == normal; });
}

void SimDisk::HaltAfter(int steps, std::function<void()> halted) {
  steps_left_ = steps;
  on_halt_ = std::move(halted);
}

void SimDisk::Resume() {
  halted_ = false;
  steps_left_.reset();
}

void SimDisk::PowerCut(Loss loss) {
  Resume();
  const bool random = loss == Loss::kRandom;
  for (const Change& change : std::exchange(unsynced_, {})) {
    if (random && loop_.OneIn(2)) Apply(change, synced_names_);
  }
  live_ = std::make_unique<base::MemoryFiles>();
  for (const auto& [path, mode] : directories_) Must(live_->MakeDirectories(path, mode));
  for (auto& [path, inode] : synced_names_) {
    if (random && inode->content != inode->synced && !loop_.OneIn(3)) {
      inode->synced = inode->content;
      if (loop_.OneIn(2)) inode->synced = inode->content.substr(0, loop_.Below(kLongestTornWrite));
    }
    // A copy, since a half-kept history can leave one inode under two names.
    inode = std::make_shared<Inode>(Inode{inode->link, inode->mode, inode->synced, inode->synced});
    Must(inode->link ? live_->Symlink(inode->content, path)
                     : live_->Write(path, inode->content, inode->mode));
  }
  names_ = synced_names_;
}

void SimDisk::Apply(const Change& change, Names& names) {
  names.erase(change.from);
  if (!change.to.empty()) names[change.to] = change.inode;
}

absl::Status SimDisk::Usable(const std::string& path) const {
  return failing_ || halted_ ? absl::ErrnoToStatus(EIO, path) : absl::OkStatus();
}

absl::Status SimDisk::Step(const std::string& path) {
  if (steps_left_ && (*steps_left_)-- == 0) {
    steps_left_.reset();
    halted_ = true;
    if (on_halt_) on_halt_();
  }
  return Usable(path);
}

void SimDisk::Record(Change change) {
  Apply(change, names_);
  if (!change.from.empty()) loop_.FileChanged(change.from);
  if (!change.to.empty()) loop_.FileChanged(change.to);
  unsynced_.push_back(std::move(change));
}

void SimDisk::Store(const std::string& normal, absl::string_view content, int mode) {
  if (!names_.contains(normal)) Record({"", normal, std::make_shared<Inode>(Inode{.mode = mode})});
  names_.at(normal)->content = std::string(content);
  loop_.FileChanged(normal);
}

void SimDisk::AddDirectories(const std::string& path, int mode) {
  for (std::string name = NormalPath(path); directories_.emplace(name, mode).second;
       name = Parent(name)) {
    loop_.FileChanged(name);
  }
}

void SimDisk::Commit(const std::function<bool(const std::string&)>& concerns) {
  std::vector<Change> left;
  for (Change& change : unsynced_) {
    if ((!change.from.empty() && concerns(change.from)) ||
        (!change.to.empty() && concerns(change.to))) {
      Apply(change, synced_names_);
    } else {
      left.push_back(std::move(change));
    }
  }
  unsynced_ = std::move(left);
}

}  // namespace mooring::sim
