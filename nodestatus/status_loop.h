#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/waker.h"
#include "kube/api/event_recorder.h"
#include "kube/client/client.h"
#include "nodestatus/config/config.h"
#include "nodestatus/node_view.h"
#include "nodestatus/node_writer.h"
#include "nodestatus/sources.h"
#include "nodestatus/wanted_status.h"

namespace mooring::nodestatus {

// Keeps the Node's status as the sources say: it reports first after every start, then on every
// change and every report period.
class StatusLoop {
 public:
  struct Wiring {
    base::Env& env;
    kube::Client& client;
    kube::EventRecorder& events;
    NodeView& view;
    Sources& sources;
    const Config& config;
    int port = 0;
    std::function<void(bool periodic)> reported;
  };
  struct Report {
    absl::Time time;
    base::MonoTime next;  // When the period ends.
    std::vector<Condition> conditions;
  };

  explicit StatusLoop(Wiring wiring);

  // Unset until this process has reported, which is a state of its own and not a time long ago.
  const std::optional<Report>& last_report() const { return last_report_; }

  // The status for a Node that is about to be created; once it is, that counts as a report.
  api::NodeStatus ForNewNode();
  void Created(const api::Node& node) { OnReported({}, node, false); }

 private:
  void Reconcile();
  void OnReported(const api::NodeStatus& before, const api::Node& node, bool periodic);
  void Show(const api::Node& node);

  const Wiring wiring_;
  WantedStatus wanted_;
  std::optional<Report> last_report_;
  // What the server left undone of the last patch. Repeating it would not help.
  std::string futile_;
  bool unschedulable_ = false;
  base::Waker waker_;
  NodeWriter writer_;
  base::Handle node_changed_;
  base::Handle facts_changed_;
};

}  // namespace mooring::nodestatus
