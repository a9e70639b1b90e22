#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/event/testing/sim_loop.h"
#include "base/fs/files.h"
#include "base/fs/memory_files.h"

namespace mooring::sim {

// A disk that promises no more than base::Files does. Its changes wake the loop's directory
// watches.
class SimDisk final : public base::Files {
 public:
  explicit SimDisk(SimLoop& loop) : loop_(loop) {}

  absl::StatusOr<std::string> ReadUpTo(const std::string& path, size_t limit) override;
  absl::Status Write(const std::string& path, absl::string_view content, int mode) override;
  absl::Status Sync(const std::string& path) override;
  absl::Status Rename(const std::string& from, const std::string& to) override;
  absl::Status Symlink(const std::string& target, const std::string& link) override;
  absl::StatusOr<std::string> ReadLink(const std::string& link) override;
  absl::Status Remove(const std::string& path) override;
  absl::Status MakeDirectories(const std::string& path, int mode) override;
  absl::StatusOr<std::vector<std::string>> List(const std::string& directory) override;
  absl::StatusOr<base::FileKind> Kind(const std::string& path) override;

  // An operator's edits: durable at once, whatever the faults. Put makes the directories.
  void Put(const std::string& path, absl::string_view content, int mode = 0600);
  void Erase(const std::string& path);
  // For reading past the faults. Good until the next power cut.
  base::MemoryFiles& contents() { return *live_; }

  // While full, a write leaves an empty file, and no link or directory can be made.
  void set_full(bool full) { full_ = full; }
  // While failing, every call gives an I/O error.
  void set_failing(bool failing) { failing_ = failing; }
  // Allows so many more changes and syncs. The next one calls `halted`, and from then on every call
  // fails, as if the process had died there, until Resume or PowerCut.
  void HaltAfter(int steps, std::function<void()> halted = nullptr);
  bool halted() const { return halted_; }
  void Resume();

  enum class Loss {
    kAll,     // Nothing unsynced is left.
    kRandom,  // Each unsynced name is kept or lost, and unsynced content kept, lost or cut short.
  };
  void PowerCut(Loss loss = Loss::kAll);

 private:
  struct Inode {
    bool link = false;
    int mode = 0;
    std::string content;  // A link's target.
    std::string synced;
  };
  using Names = std::map<std::string, std::shared_ptr<Inode>>;
  // One atomic change of names: a creation has no `from`, and a removal no `to`.
  struct Change {
    std::string from;
    std::string to;
    std::shared_ptr<Inode> inode;
  };

  static void Apply(const Change& change, Names& names);
  absl::Status Usable(const std::string& path) const;
  absl::Status Step(const std::string& path);
  void Record(Change change);
  void Store(const std::string& normal, absl::string_view content, int mode);
  void AddDirectories(const std::string& path, int mode);
  void Commit(const std::function<bool(const std::string&)>& concerns);

  SimLoop& loop_;
  std::unique_ptr<base::MemoryFiles> live_ = std::make_unique<base::MemoryFiles>();
  std::map<std::string, int> directories_;  // With their modes.
  Names names_;
  Names synced_names_;
  std::vector<Change> unsynced_;
  bool full_ = false;
  bool failing_ = false;
  bool halted_ = false;
  std::optional<int> steps_left_;
  std::function<void()> on_halt_;
};

}  // namespace mooring::sim
