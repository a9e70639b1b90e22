#pragma once

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/event/waker.h"
#include "kube/api/packed.h"
#include "kube/client/retry.h"
#include "nodestatus/csi_drivers.h"
#include "nodestatus/request_watchdog.h"
#include "nodestatus/sources.h"
#include "nodestatus/write_pacer.h"
#include "nodestatus/writer_context.h"

namespace mooring::nodestatus {

// Keeps the CSINode: its owner, its annotation and its drivers. The node is not Ready until the
// CSINode exists. A node may not watch its CSINode, so an edit or a deletion is noticed only at the
// next Check.
class CsiNodeKeeper {
 public:
  CsiNodeKeeper(const WriterContext& context, Sources& sources, CsiDrivers& drivers,
                absl::Duration max_check_interval);

  // Reads the CSINode again. The keeper calls this itself after `max_check_interval`.
  void Check();
  // Makes the first request a creation instead of a read, so that a new Node can be Ready at once.
  // The CSINode then gets its owner afterwards. This does nothing once the server has answered.
  void CreateFirst();

 private:
  void Reconcile();
  FieldChanges ApplyTo(api::CsiNode& csi_node, const api::Node* node) const;
  void Send(kube::Request request, FieldChanges changes = {});
  void OnReply(const absl::StatusOr<api::CsiNode>& reply, const FieldChanges& changes);
  void AnswerForNewNode();
  void SendFirstCreation();
  void OnFirstCreation(const absl::StatusOr<api::CsiNode>& reply);
  void ReleaseReady();

  const WriterContext context_;
  Sources& sources_;
  CsiDrivers& drivers_;
  const absl::Duration max_check_interval_;
  bool create_first_ = false;  // It stays set while that creation is in flight.
  bool must_read_ = true;
  kube::Packed<api::CsiNode> stored_;  // The server's copy. Unset if there is no CSINode.
  bool holding_ready_ = true;
  bool node_is_new_ = false;    // This process has seen that there was no Node.
  int drivers_generation_ = 0;  // Counts changes of the wanted drivers.
  base::Waker waker_;
  kube::Retry retry_;
  RequestWatchdog watchdog_;
  WritePacer pacer_;
  base::Handle node_changed_;
  base::Handle drivers_changed_;
  base::Handle request_;
  base::Handle next_check_;
};

}  // namespace mooring::nodestatus
