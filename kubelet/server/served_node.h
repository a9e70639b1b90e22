#pragma once

#include "base/env/env.h"
#include "base/event/real_loop.h"
#include "base/thread/hook_runner.h"
#include "certmgr/rotation/slot.h"
#include "kube/client/client.h"
#include "kubelet/pods/pod_source.h"
#include "kubelet/stats/pod_stats_source.h"
#include "mooring/options.h"
#include "nodestatus/presence.h"

namespace mooring::kubelet {

// What the ports use of their node. All of it outlives them. The ports use everything but `loop`
// only on the loop.
struct ServedNode {
  base::RealLoop& loop;
  const Options& options;
  base::Env& env;
  kube::Client& client;
  const nodestatus::Presence& presence;
  const certmgr::CertificateSlot& client_certificate;
  const certmgr::CertificateSlot* serving_certificate;  // Null if the node has no use for one.
  PodSource& pods;
  base::HookRunner& hooks;
  PodStatsSource& pod_stats;
};

}  // namespace mooring::kubelet
