#pragma once

#include <optional>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "certmgr/rotation/keeper.h"
#include "kube/client/client.h"
#include "mooring/facts.h"
#include "nodestatus/presence.h"

namespace mooring::kubelet {

// Reports the serving certificate's state as the Node condition ServingCertificateReady.
class ServingCondition {
 public:
  ServingCondition(base::Env& env, certmgr::Keeper& keeper, nodestatus::Presence& presence,
                   const kube::Client& client, bool required_for_ready);

 private:
  Facts Observe() const;
  void Reconcile();

  base::Env& env_;
  certmgr::Keeper& keeper_;
  nodestatus::Presence& presence_;
  const kube::Client& client_;
  const bool required_for_ready_;
  Facts reported_;
  base::MonoTime reported_at_;
  base::Waker waker_;
  base::Handle keeper_subscription_;
  base::Handle waits_subscription_;
  base::Handle first_report_;  // Set until there has been one.
};

}  // namespace mooring::kubelet
