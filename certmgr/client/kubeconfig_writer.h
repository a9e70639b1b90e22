#pragma once

#include <functional>
#include <string>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "base/util/heap_optional.h"
#include "certmgr/store/pair_store.h"
#include "kube/config/kubeconfig.h"

namespace mooring::certmgr {

// Makes the node's kubeconfig name a cluster and the store's current pair. It writes off the loop,
// and shows a wait for as long as the disk refuses. Used on the loop.
class KubeconfigWriter {
 public:
  // `written` is called after each successful write.
  KubeconfigWriter(base::Env& env, PairStore store, std::string path,
                   std::function<void()> written);
  KubeconfigWriter(const KubeconfigWriter&) = delete;
  KubeconfigWriter& operator=(const KubeconfigWriter&) = delete;

  // Replaces whatever is there.
  void Write(kube::Cluster cluster);
  // Writes only if there is still no kubeconfig a moment from now, since someone who is replacing
  // the file by hand leaves it missing or empty for an instant.
  void Restore(kube::Cluster cluster);
  // Whether the kubeconfig on the disk is about to be replaced, and so is not to be believed.
  bool replacing() const { return wanted_ && !wanted_->only_if_missing; }

 private:
  struct Wanted {
    kube::Cluster cluster;
    bool only_if_missing = false;

    bool operator==(const Wanted&) const = default;
  };

  void Reconcile();

  base::Env& env_;
  const PairStore store_;
  const std::string path_;
  const std::function<void()> written_;
  base::HeapOptional<Wanted> wanted_;
  base::Waker waker_;
  base::Handle work_;
};

}  // namespace mooring::certmgr
