#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/fs/files.h"
#include "kubelet/control/messages.h"
#include "nodestatus/presence.h"

namespace mooring::kubelet::control {

struct SavedReport {
  v1::ReportRequest report;
  bool silent = false;  // Its time had run out.
};

// What other programs have reported about the node, each for a limited time. Used on the loop.
class Reporters {
 public:
  // `directory` holds the saved reports.
  Reporters(base::Env& env, nodestatus::Presence& presence, std::string directory)
      : env_(env), presence_(presence), directory_(std::move(directory)) {}

  // Gives whether the report differs from that reporter's last, and so needs saving.
  absl::StatusOr<bool> Report(const v1::ReportRequest& report);
  // For a report saved before the start. Unless it had run out, it stands for its time again.
  void Expect(const SavedReport& saved);
  // Stops every timer.
  void Clear() { reporters_.clear(); }

 private:
  struct Reporter {
    Facts facts;
    int ttl_seconds = 0;
    base::Handle expiry;  // Then the saving of that.
    bool silent = false;
  };

  void Await(const std::string& name, Facts facts, int ttl_seconds);
  void Expire(const std::string& name);
  void Say(const std::string& name, Facts facts);

  base::Env& env_;
  nodestatus::Presence& presence_;
  const std::string directory_;
  std::map<std::string, Reporter> reporters_;
};

// Reports are saved so that a restart does not forget a reporter that has died. These block.
absl::Status SaveReport(base::Files& files, const std::string& directory,
                        const v1::ReportRequest& report);
std::vector<SavedReport> LoadReports(base::Files& files, const std::string& directory);

}  // namespace mooring::kubelet::control
