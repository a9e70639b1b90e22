#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/event/flap_damper.h"
#include "base/event/waker.h"
#include "kube/api/event_recorder.h"
#include "kube/client/retry.h"
#include "nodestatus/config/config.h"
#include "nodestatus/labeller.h"
#include "nodestatus/request_watchdog.h"
#include "nodestatus/sources.h"
#include "nodestatus/status_loop.h"
#include "nodestatus/writer_context.h"

namespace mooring::nodestatus {

// Creates the Node whenever there is none, and adopts one that exists.
//
// A Node that is deleted is created again with the cordon, taints and labels that it had, so that
// deleting it does not undo an administrator's quarantine. If it keeps being deleted, each new
// registration waits longer.
class Registrar {
 public:
  struct Wiring {
    WriterContext context;
    kube::EventRecorder& events;
    Sources& sources;
    StatusLoop& status;
    Labeller& labeller;
    const Config& config;
    std::function<void()> node_deleted;  // For config.stop_on_node_deleted. May be null.
  };

  explicit Registrar(Wiring wiring);

 private:
  void Reconcile();
  void OnFound(const api::Node& node);
  void OnDeleted();
  api::Node NewNode();
  void OnCreated(const absl::StatusOr<api::Node>& node, const std::string& version_at_send);

  const Wiring wiring_;
  base::Env& env_;
  NodeView& view_;
  std::string uid_;  // Empty while there is no Node.
  bool stopped_ = false;
  bool create_sent_ = false;  // The next Node to appear was probably created by this process.
  std::vector<std::string> lost_labels_;  // Those of the deleted Node that a node may not set.
  base::FlapDamper deletions_{1};
  base::MonoTime not_before_;
  base::Waker waker_;
  kube::Retry retry_;
  RequestWatchdog watchdog_;
  base::Handle node_changed_;
  base::Handle facts_changed_;
  base::Handle request_;
};

}  // namespace mooring::nodestatus
