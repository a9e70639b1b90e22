#pragma once

#include <map>
#include <string>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "kube/api/event_recorder.h"

namespace mooring::kubelet {

// Turns each wait that lasts into a Warning Event on the Node.
class WaitEvents {
 public:
  WaitEvents(base::Env& env, kube::EventRecorder& events, const std::string& node_name);

 private:
  void Reconcile();

  base::Env& env_;
  kube::EventRecorder& events_;
  const kube::EventSubject node_;
  std::map<std::string, base::MonoTime> next_event_;  // When each reason's Event is due.
  base::Waker waker_;
  base::Handle subscription_;
};

}  // namespace mooring::kubelet
