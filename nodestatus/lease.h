#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/waker.h"
#include "kube/client/client.h"
#include "kube/client/retry.h"
#include "nodestatus/node_view.h"
#include "proto/lease.pb.h"

namespace mooring::nodestatus {

// Renews the node's Lease four times in each `duration`, for as long as there is a Node.
class LeaseKeeper {
 public:
  LeaseKeeper(base::Env& env, kube::Client& client, NodeView& view, absl::Duration duration,
              std::function<void()> renewed);

  // Unset: never, in this process.
  const std::optional<absl::Time>& last_renewal() const { return last_renewal_; }
  // Since the last renewal, or since the start, on the monotonic clock.
  absl::Duration age() const { return env_.loop.Mono() - renewed_at_; }

 private:
  void Reconcile();
  void Write(const api::Node& node);
  void OnRead(absl::StatusOr<api::Lease> lease);
  void OnError(const absl::Status& error);

  base::Env& env_;
  kube::Client& client_;
  NodeView& view_;
  const absl::Duration duration_;
  const std::function<void()> renewed_;
  std::optional<api::Lease> stored_;  // Unset if there is none.
  bool stale_ = true;
  bool conflicted_ = false;  // The last write was.
  std::string owner_uid_;    // As of the last renewal.
  std::optional<absl::Time> last_renewal_;
  base::MonoTime renewed_at_;
  base::MonoTime due_;
  base::Waker waker_;
  kube::Retry retry_;
  base::Handle node_changed_;
  base::Handle request_;
};

}  // namespace mooring::nodestatus
