#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/event/waker.h"
#include "kube/api/event_recorder.h"
#include "nodestatus/config/config.h"
#include "nodestatus/node_writer.h"
#include "nodestatus/sources.h"
#include "nodestatus/wanted_status.h"
#include "nodestatus/writer_context.h"

namespace mooring::nodestatus {

// Keeps the Node's status equal to what the sources say.
//
// It reports once after every start, whether or not anything has changed, because the fresh
// heartbeat tells port gates that the port is current. After that it reports on every change and at
// the end of every report period. A change may come from a source or from someone else's edit of
// the Node. If that edit looks like another machine's report, the DuplicateDetector is told.
class StatusLoop {
 public:
  struct Wiring {
    WriterContext context;
    kube::EventRecorder& events;
    Sources& sources;
    const Config& config;
    int port = 0;
    // Called after each report, and when the conditions on the Node change.
    std::function<void(bool periodic)> reported;
  };
  struct Report {
    absl::Time time;
    base::MonoTime next;  // When the next periodic report is due.
    std::vector<Condition> conditions;
  };

  explicit StatusLoop(Wiring wiring);

  // Unset until this process has reported.
  const std::optional<Report>& last_report() const { return last_report_; }

  // Returns the status for a Node that is about to be created.
  api::NodeStatus ForNewNode();
  // Counts the creation of that Node as a report.
  void Created(const api::Node& node) { OnReported({}, node, false); }

 private:
  void Reconcile();
  void RecordCordon(const api::Node& node);
  bool CheckForAnotherMachine(const api::NodeStatus& current, const api::NodeStatus& wanted);
  FieldChanges PendingChanges(const api::NodeStatus& current, const api::NodeStatus& wanted) const;
  void OnReported(const api::NodeStatus& before, const api::Node& node, bool periodic);
  void PublishConditions(const api::Node& node);

  const Wiring wiring_;
  base::Env& env_;
  const std::string node_name_;
  WantedStatus wanted_;
  std::optional<Report> last_report_;
  // What the server dropped from the last patch because it is too old to know the field. These are
  // sent again with each report, but cause none.
  FieldChanges unsupported_changes_;
  // The Ready condition's heartbeat in our last patch, on the Node, and in the last foreign report.
  absl::Time sent_heartbeat_ = absl::InfinitePast();
  absl::Time seen_heartbeat_ = absl::InfinitePast();
  absl::Time foreign_heartbeat_ = absl::InfinitePast();
  base::MonoTime next_patch_not_before_{-absl::InfiniteDuration()};
  bool boot_id_reported_ = false;
  bool unschedulable_ = false;
  base::Waker waker_;
  NodeWriter writer_;
  base::Handle node_changed_;
  base::Handle facts_changed_;
};

}  // namespace mooring::nodestatus
