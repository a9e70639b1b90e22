#include "base/fs/locked_directory.h"

#include <sys/stat.h>

#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/fs/directory_lock.h"
#include "base/thread/mutex.h"
#include "base/thread/run_with_limit.h"
#include "base/util/descriptor.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

constexpr absl::Duration kLockLimit = absl::Seconds(10);
constexpr absl::Duration kFinishLimit = absl::Milliseconds(500);

// The lock is held for as long as any copy exists.
using SharedLock = std::shared_ptr<const Descriptor>;

bool IsOpenAs(const struct stat& directory, const SharedLock& lock) {
  struct stat locked{};
  return lock && fstat(lock->get(), &locked) == 0 && locked.st_dev == directory.st_dev &&
         locked.st_ino == directory.st_ino;
}

}  // namespace

struct LockedDirectory::State {
  bool Contains(absl::string_view other) const {
    return absl::ConsumePrefix(&other, absl::StripSuffix(path, "/")) &&
           (other.empty() || absl::StartsWith(other, "/"));
  }

  // Returns the lock as it was last taken. Fails once the owner is gone.
  absl::StatusOr<SharedLock> Current() {
    const MutexLock guard(mutex);
    if (closed) return absl::CancelledError(absl::StrCat("the owner of ", path, " has stopped"));
    return lock;
  }

  // Returns the lock on the directory that is at `path` now. Blocks.
  absl::StatusOr<SharedLock> Acquire(bool make_directory) {
    struct stat directory{};
    const bool exists = stat(path.c_str(), &directory) == 0;
    const MutexLock one_at_a_time(acquire_mutex);
    MOORING_ASSIGN(SharedLock held, Current());
    if (exists ? IsOpenAs(directory, held) : !make_directory) return held;
    // Another thread may have made and locked the directory since the look above.
    if (stat(path.c_str(), &directory) == 0 && IsOpenAs(directory, held)) return held;
    MOORING_ASSIGN(Descriptor taken, LockDirectory(path, mode));
    held = std::make_shared<Descriptor>(std::move(taken));
    const MutexLock guard(mutex);
    if (closed) return absl::CancelledError(absl::StrCat("the owner of ", path, " has stopped"));
    lock = held;
    return held;
  }

  const std::string path;
  const int mode;
  const std::shared_ptr<Files> files;

  Mutex acquire_mutex;  // It is held across calls that may hang, so the owner never takes it.
  Mutex mutex;
  SharedLock lock ABSL_GUARDED_BY(mutex);
  int users ABSL_GUARDED_BY(mutex) = 0;
  bool closed ABSL_GUARDED_BY(mutex) = false;
};

class LockedDirectory::GuardedFiles final : public Files {
 public:
  explicit GuardedFiles(std::shared_ptr<State> state)
      : state_(std::move(state)), files_(*state_->files) {
    const MutexLock guard(state_->mutex);
    ++state_->users;
  }

  ~GuardedFiles() override {
    const MutexLock guard(state_->mutex);
    --state_->users;
    state_->mutex.NotifyAll();
  }

  // The store is read after every change to its directory. Locking here therefore also covers a
  // directory that was replaced by a complete copy, and that needs no write.
  absl::StatusOr<std::string> ReadUpTo(const std::string& path, size_t limit) override {
    if (state_->Contains(path)) state_->Acquire(/*make_directory=*/false).IgnoreError();
    return files_.ReadUpTo(path, limit);
  }
  absl::StatusOr<std::string> ReadLink(const std::string& link) override {
    return files_.ReadLink(link);
  }
  absl::StatusOr<std::vector<std::string>> List(const std::string& directory) override {
    return files_.List(directory);
  }
  absl::StatusOr<FileKind> Kind(const std::string& path) override { return files_.Kind(path); }
  absl::Status Sync(const std::string& path) override { return files_.Sync(path); }

  absl::Status Write(const std::string& path, absl::string_view content, int mode) override {
    MOORING_ASSIGN(const SharedLock lock, LockFor(path));
    return files_.Write(path, content, mode);
  }
  absl::Status Rename(const std::string& from, const std::string& to) override {
    MOORING_ASSIGN(const SharedLock lock, LockFor(to));
    return files_.Rename(from, to);
  }
  absl::Status Symlink(const std::string& target, const std::string& link) override {
    MOORING_ASSIGN(const SharedLock lock, LockFor(link));
    return files_.Symlink(target, link);
  }
  absl::Status Remove(const std::string& path) override {
    MOORING_ASSIGN(const SharedLock lock, LockFor(path));
    return files_.Remove(path);
  }
  absl::Status MakeDirectories(const std::string& path, int mode) override {
    MOORING_ASSIGN(const SharedLock lock, LockFor(path));
    return files_.MakeDirectories(path, mode);
  }

 private:
  // A write elsewhere, such as to the kubeconfig, must not overlap the next owner's either.
  absl::StatusOr<SharedLock> LockFor(const std::string& path) {
    return state_->Contains(path) ? state_->Acquire(/*make_directory=*/true) : state_->Current();
  }

  const std::shared_ptr<State> state_;
  Files& files_;
};

LockedDirectory::LockedDirectory(std::string path, int mode, std::shared_ptr<Files> files)
    : state_(new State{.path = std::move(path), .mode = mode, .files = std::move(files)}) {}

LockedDirectory::~LockedDirectory() {
  State& state = *state_;
  const MutexLock guard(state.mutex);
  state.mutex.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(state.mutex) { return state.users == 0; },
                    kFinishLimit);
  state.closed = true;
  state.lock.reset();
}

absl::Status LockedDirectory::Lock() {
  return RunWithLimit([state = state_] { return state->Acquire(true).status(); }, kLockLimit)
      .value_or(absl::OkStatus());
}

absl::Status LockedDirectory::LockIfPresent() {
  return RunWithLimit([state = state_] { return state->Acquire(false).status(); }, kLockLimit)
      .value_or(absl::OkStatus());
}

std::shared_ptr<Files> LockedDirectory::files() const {
  return std::make_shared<GuardedFiles>(state_);
}

}  // namespace mooring::base
