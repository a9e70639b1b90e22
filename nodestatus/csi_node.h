#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/waker.h"
#include "kube/client/client.h"
#include "kube/client/retry.h"
#include "nodestatus/csi_drivers.h"
#include "nodestatus/node_view.h"
#include "nodestatus/sources.h"

namespace mooring::nodestatus {

// Keeps the CSINode, and holds Ready until it has first seen to that. A node may not watch its
// CSINode, so damage shows only at the next Check.
class CsiNodeKeeper {
 public:
  CsiNodeKeeper(base::Env& env, kube::Client& client, NodeView& view, Sources& sources,
                CsiDrivers& drivers, absl::Duration patience);

  // It calls this itself if nobody has for `patience`.
  void Check();

 private:
  void Reconcile();
  void Send(kube::Request request);
  void OnReply(bool was_read, absl::StatusOr<api::CsiNode> reply);

  base::Env& env_;
  kube::Client& client_;
  NodeView& view_;
  Sources& sources_;
  CsiDrivers& drivers_;
  const absl::Duration patience_;
  bool stale_ = true;
  std::optional<api::CsiNode> stored_;  // Unset if there is none.
  bool initialised_ = false;
  int writes_ = 0;  // Since it was last as wanted.
  base::Waker waker_;
  kube::Retry retry_;
  base::Handle node_changed_;
  base::Handle drivers_changed_;
  base::Handle request_;
  base::Handle overdue_;
};

}  // namespace mooring::nodestatus
