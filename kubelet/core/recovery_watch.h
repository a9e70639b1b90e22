#pragma once

#include <optional>

#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "kube/informer/node_informer.h"
#include "nodestatus/presence.h"

namespace mooring::kubelet {

// Shows the wait Recovering while the node has lacked a Ready Node or a heartbeat for a long time,
// and no other wait says why. That happens when one cause has ended and the next step is slow, but
// not yet overdue.
class RecoveryWatch {
 public:
  RecoveryWatch(base::Env& env, kube::NodeInformer& informer, nodestatus::Presence& presence,
                absl::Duration lease_duration);

 private:
  // Returns what has been missing for too long, or null. It schedules the next look.
  const char* FindOverdue();
  void Reconcile();

  base::Env& env_;
  const kube::NodeInformer& informer_;
  const nodestatus::Presence& presence_;
  const absl::Duration heartbeat_limit_;
  std::optional<base::MonoTime> not_ready_since_;
  base::Waker waker_;
  base::Handle node_changed_;
  base::Handle waits_changed_;
  base::Handle presence_changed_;
};

}  // namespace mooring::kubelet
