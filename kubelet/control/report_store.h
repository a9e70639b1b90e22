#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/env/env.h"
#include "base/env/watchdog.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "base/util/descriptor.h"
#include "proto/control.pb.h"

namespace mooring::kubelet::control {

struct SavedReport {
  ::mooring::control::v1::ReportRequest report;
  bool silent = false;  // The report's time limit has passed.
};

// Keeps each reporter's last report in NAME.report, beside an empty NAME.silent once it has
// expired, so that a restart does not forget a reporter that has died.
//
// The store knows what the files should hold. One off-loop job at a time compares them with that
// and writes those that differ, so saving, retrying and restoring a deleted file are the same step.
// Used on the loop.
class ReportStore {
 public:
  // Reads the directory, and calls `loaded` with the reports that have not been replaced or erased
  // in the meantime.
  ReportStore(base::Env& env, std::string directory,
              std::function<void(const std::vector<SavedReport>&)> loaded);

  void Put(const SavedReport& saved);
  void Erase(const std::string& reporter);
  // `done` is called whenever the files have caught up, or an attempt to write them has failed.
  base::Handle Subscribe(std::function<void()> done) { return settled_.Subscribe(std::move(done)); }

  // Has the files checked, because the directory has changed. Nothing is written without its
  // `lock`, which a running job keeps until it ends.
  void Check(std::shared_ptr<const base::Descriptor> lock);

 private:
  struct Entry {
    std::optional<std::string> report;  // Serialised. Unset if the files are to be removed.
    bool silent = false;
    bool operator==(const Entry&) const = default;
  };
  using Entries = std::map<std::string, Entry>;

  static absl::Status Write(base::Files& files, const std::string& stem, const Entry& entry);
  void Set(const std::string& reporter, Entry entry);
  void Reconcile();
  void Finish(const Entries& written, const absl::Status& status);

  base::Env& env_;
  const std::string directory_;
  std::shared_ptr<const base::Descriptor> lock_;
  Entries wanted_;
  bool job_needed_ = false;
  bool last_job_failed_ = false;
  base::Backoff backoff_{absl::Seconds(1), absl::Seconds(10)};
  base::Watchdog not_saved_;
  base::Signal<> settled_;
  base::Waker waker_;
  base::Handle job_;
};

}  // namespace mooring::kubelet::control
