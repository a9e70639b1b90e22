#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/env/env.h"
#include "base/env/watchdog.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "base/event/waker.h"

namespace mooring::kubelet {

// A private directory with one file for each record. Each file is replaced atomically, off the
// loop, and a write that fails is tried again behind the wait PodsNotSaved. The store keeps a
// record in memory only until it is written. Used on the loop.
class RecordStore {
 public:
  static constexpr size_t kMaxRecordBytes = size_t{8} << 20;
  static constexpr size_t kMaxTotalBytes = size_t{128} << 20;

  struct Contents {
    std::map<std::string, std::string> records;  // By name.
    bool complete = true;                        // Every file could be read.
  };

  // Reads the directory and calls `loaded`, before any write. Records that have been put or erased
  // by then are left out.
  RecordStore(base::Env& env, std::string directory, std::function<void(Contents)> loaded);
  RecordStore(const RecordStore&) = delete;
  RecordStore& operator=(const RecordStore&) = delete;

  // Deletes the records in a directory that has no store.
  static base::Handle Discard(base::Env& env, const std::string& directory);

  // `name` must be safe as the name of a file. A record that would pass a limit is erased instead,
  // and the wait shows until it is put again or erased.
  void Put(const std::string& name, std::string content);
  void Erase(const std::string& name);
  // Whether any record is missing because of a limit.
  bool overflowed() const { return !refused_.empty(); }
  // Whether the disk has caught up with every call.
  bool settled() const { return !job_ && pending_.empty(); }

  // Has these records written first. Calls `done` once they are on disk or a write has failed,
  // which may be before it returns.
  base::Handle Flush(std::vector<std::string> names, std::function<void()> done);
  // Calls `changed` after each batch of writes.
  base::Handle Subscribe(std::function<void()> changed) {
    return written_.Subscribe(std::move(changed));
  }

 private:
  using Changes = std::map<std::string, std::optional<std::string>>;  // Unset means to remove it.

  void Set(const std::string& name, std::optional<std::string> content);
  void Reconcile();
  void OnWritten(Changes failed, const absl::Status& status);
  void ShowTrouble();

  base::Env& env_;
  const std::string directory_;
  std::map<std::string, size_t> sizes_;  // Of the records that exist or are about to.
  size_t total_bytes_ = 0;
  std::set<std::string> refused_;
  Changes pending_;
  std::set<std::string> urgent_;  // The pending records that someone waits for.
  std::set<std::string> writing_;
  absl::Status last_error_;
  std::optional<base::MonoTime> retry_at_;
  base::Backoff backoff_{absl::Seconds(1), absl::Seconds(10)};
  base::Watchdog not_saved_;
  base::Signal<> written_;
  base::Waker waker_;
  base::Handle job_;
};

}  // namespace mooring::kubelet
