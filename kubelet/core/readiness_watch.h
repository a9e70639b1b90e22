#pragma once

#include <optional>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "kube/informer/node_informer.h"

namespace mooring::kubelet {

// Shows NodeNotReadyYet while the cluster has had no Ready Node for a long time and no other wait
// says why. That happens when several steps are each slow, but none of them is overdue.
class ReadinessWatch {
 public:
  ReadinessWatch(base::Env& env, kube::NodeInformer& informer);

 private:
  void Reconcile();

  base::Env& env_;
  const kube::NodeInformer& informer_;
  std::optional<base::MonoTime> not_ready_since_;
  base::Waker waker_;
  base::Handle node_changed_;
  base::Handle waits_changed_;
};

}  // namespace mooring::kubelet
