#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/event/waker.h"
#include "kube/api/packed.h"
#include "kube/client/retry.h"
#include "nodestatus/request_watchdog.h"
#include "nodestatus/write_pacer.h"
#include "nodestatus/writer_context.h"
#include "proto/lease.pb.h"

namespace mooring::nodestatus {

// Renews the node's Lease four times in each `duration`, for as long as there is a Node.
//
// A renewal is normally one patch of the renew time, which is conditional on the version in the
// last reply. The Lease is read first at the start, after a conflict, and for as long as each read
// shows that someone else has written it. If the owner, the holder or the duration must be
// restored, or the server refuses patches, the renewal is an update of the whole Lease.
class LeaseKeeper {
 public:
  LeaseKeeper(const WriterContext& context, absl::Duration duration, std::function<void()> renewed);

  // Unset until this process has renewed the Lease.
  const std::optional<absl::Time>& last_renewal() const { return last_renewal_; }
  // The time since the last renewal, or since the start, on the monotonic clock.
  absl::Duration age() const { return context_.env.loop.Mono() - renewed_at_; }

 private:
  void Reconcile();
  void Send(kube::Request request, std::function<void(absl::StatusOr<api::Lease>)> done);
  void OnRead(const absl::StatusOr<api::Lease>& lease);
  bool RenewedByAnother(const api::Lease& lease, const api::Lease& before) const;
  FieldChanges ApplyTo(api::Lease& lease, const api::Node& node) const;
  kube::Request Renewal(const api::Lease& lease, bool only_time) const;
  void Write(const api::Node& node);
  void OnWritten(api::Lease lease, absl::Time renew_time);
  void OnWriteFailed(const absl::Status& error, bool patched);
  void OnError(const absl::Status& error);

  const WriterContext context_;
  const absl::Duration duration_;
  const std::function<void()> renewed_;
  kube::Packed<api::Lease> stored_;  // The server's copy. Unset if there is no Lease.
  bool must_read_ = true;
  bool written_by_another_ = false;  // As of the last read.
  bool last_write_conflicted_ = false;
  bool patches_refused_ = false;
  std::string owner_uid_;  // As of the last renewal.
  // The range of renew times that have been sent since the last write that was acknowledged.
  absl::Time first_unacknowledged_ = absl::InfiniteFuture();
  absl::Time last_unacknowledged_ = absl::InfinitePast();
  absl::Time last_foreign_renewal_ = absl::InfinitePast();
  std::optional<absl::Time> last_renewal_;
  base::MonoTime renewed_at_;
  base::MonoTime due_;
  base::Waker waker_;
  kube::Retry retry_;
  RequestWatchdog watchdog_;
  WritePacer pacer_;  // Only shows WritesUndone, since repairs add no writes to the renewals.
  base::Handle node_changed_;
  base::Handle request_;
};

}  // namespace mooring::nodestatus
