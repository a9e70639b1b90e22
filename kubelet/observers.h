#pragma once

#include <vector>

#include "base/event/handle.h"
#include "base/log/log.h"
#include "base/thread/callback_thread.h"
#include "kubelet/core/member.h"
#include "kubelet/pods/pod_source.h"
#include "mooring/agent.h"

namespace mooring::kubelet {

// Carries what happens on the loop to the embedder's `on_` hooks, each on a thread of its own.
// Destroy it off the loop, after the subscriptions: it waits for hooks that are running.
class Observers {
 public:
  // `hooks` must outlive every call to them.
  Observers(const Hooks& hooks, const base::Logger& log)
      : hooks_(hooks), node_thread_(log), certificate_thread_(log), pod_thread_(log) {}

  // On the loop.
  std::vector<base::Handle> Subscribe(Member& member, PodSource& pods);

 private:
  base::Handle FollowNode(kube::NodeInformer& informer);
  base::Handle FollowCertificate(CertificateKind kind, certmgr::Keeper& keeper);
  base::Handle FollowPods(PodSource& pods);

  const Hooks& hooks_;
  base::CallbackThread node_thread_;
  base::CallbackThread certificate_thread_;
  base::CallbackThread pod_thread_;
};

}  // namespace mooring::kubelet
