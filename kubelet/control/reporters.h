#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/util/descriptor.h"
#include "kubelet/control/messages.h"
#include "kubelet/control/report_store.h"
#include "mooring/facts.h"

namespace mooring::kubelet::control {

// Turns the reports of sidecars into facts about the node. Used on the loop.
//
// A reporter is live from its first report, and each report restarts its timer. If the timer runs
// out, the reporter is silent: its conditions are Unknown and the node is not Ready. It stays so,
// across restarts too, until it reports again or withdraws. A reporter that was live before a
// restart gets its whole time limit again.
class Reporters {
 public:
  static constexpr char kRuntime[] = "connected-runtime";

  // Replaces all the facts of one source.
  using Publish = std::function<void(const std::string& source, Facts facts)>;

  // Begins by loading the reports that are saved in `directory`.
  Reporters(base::Env& env, std::string directory, Publish publish);

  // Applies the report at once. `done` gets an error if it is refused. Otherwise it gets OK when
  // the report is on disk, or sooner if the disk fails or hangs. It may be called before this
  // returns.
  base::Handle Report(const v1::ReportRequest& report, std::function<void(absl::Status)> done);

  // Makes the runtime a reporter named kRuntime, whose timer starts when the handle is destroyed.
  absl::StatusOr<base::Handle> ConnectRuntime(int ttl_seconds);
  // Whether a runtime has ever connected, and has not been withdrawn.
  bool has_runtime() const { return reporters_.contains(kRuntime); }

  // See ReportStore::Check.
  void CheckFiles(std::shared_ptr<const base::Descriptor> lock) { store_.Check(std::move(lock)); }

 private:
  struct Reporter {
    SavedReport saved;
    Facts facts;
    base::Handle expiry;
  };

  // Returns whether the files need to change.
  absl::StatusOr<bool> Apply(const v1::ReportRequest& report);
  void Restore(const std::vector<SavedReport>& reports);
  void StartTimer(const std::string& name);
  void Expire(const std::string& name);

  base::Env& env_;
  const Publish publish_;
  ReportStore store_;
  std::map<std::string, Reporter> reporters_;
  bool runtime_connected_ = false;
};

}  // namespace mooring::kubelet::control
