#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/waker.h"
#include "kube/api/event_recorder.h"
#include "kube/client/client.h"
#include "kube/client/retry.h"
#include "nodestatus/config/config.h"
#include "nodestatus/labeller.h"
#include "nodestatus/node_view.h"
#include "nodestatus/sources.h"
#include "nodestatus/status_loop.h"

namespace mooring::nodestatus {

// Creates the Node whenever there is none.
class Registrar {
 public:
  struct Wiring {
    base::Env& env;
    kube::Client& client;
    kube::EventRecorder& events;
    NodeView& view;
    Sources& sources;
    StatusLoop& status;
    Labeller& labeller;
    const Config& config;
    std::function<void()> node_deleted;  // Under config.stop_on_node_deleted. May be null.
  };

  explicit Registrar(Wiring wiring);

 private:
  void Reconcile();
  void OnFound(const api::Node& node);
  void OnDeleted();
  api::Node NewNode();
  void OnCreated(const absl::StatusOr<api::Node>& node);

  const Wiring wiring_;
  std::string uid_;  // Of the Node, while there is one.
  bool stopped_ = false;
  bool creating_ = false;  // The next Node to be found is probably of our making.
  std::vector<std::string> lost_labels_;
  int deletions_ = 0;  // In quick succession.
  base::MonoTime not_before_;
  base::Waker waker_;
  kube::Retry retry_;
  base::Handle node_changed_;
  base::Handle facts_changed_;
  base::Handle request_;
};

}  // namespace mooring::nodestatus
