#pragma once

#include <functional>
#include <optional>

#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/flap_damper.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "base/pki/x509.h"
#include "kube/informer/node_informer.h"

namespace mooring::certmgr {

// The subject and the sorted, unique alternative names for a serving certificate of this Node.
base::Names NamesOf(const api::Node& node);

// The names that the serving certificate should have, from the Node informer and nothing else.
class ServingNames {
 public:
  ServingNames(base::Env& env, kube::NodeInformer& informer, bool wait_for_cloud_provider,
               std::function<void()> changed);
  ServingNames(const ServingNames&) = delete;
  ServingNames& operator=(const ServingNames&) = delete;

  // Exactly one of these two is set, once `changed` has been called.
  std::optional<base::Names> names() const { return obstacle_ ? std::nullopt : accepted_; }
  const std::optional<Wait>& obstacle() const { return obstacle_; }

 private:
  void Reconcile();
  void TrackCloudProvider();
  std::optional<Wait> FindObstacle() const;
  void AcceptNames(const base::Names& names);

  base::Env& env_;
  kube::NodeInformer& informer_;
  const bool wait_for_cloud_provider_;
  const std::function<void()> changed_;
  std::optional<Wait> obstacle_;
  // The names as last seen under the cloud provider's taint. Set for as long as that wait lasts.
  std::optional<base::Names> tainted_names_;
  std::optional<base::MonoTime> grace_end_;
  base::Names latest_;
  std::optional<base::Names> accepted_;  // It trails latest_ while the addresses are flapping.
  base::FlapDamper damper_{/*free_responses=*/4};
  base::Waker waker_;
  base::Handle subscription_;
};

}  // namespace mooring::certmgr
