#include "kubelet/core/readiness_watch.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"

namespace mooring::kubelet {
namespace {

constexpr char kPart[] = "readiness";
constexpr const char* kReason = base::Reason("NodeNotReadyYet");
constexpr absl::Duration kLimit = absl::Seconds(20);

}  // namespace

ReadinessWatch::ReadinessWatch(base::Env& env, kube::NodeInformer& informer)
    : env_(env),
      informer_(informer),
      waker_(env.loop, [this] { Reconcile(); }),
      node_changed_(informer.Subscribe([this] { waker_.Soon(); })),
      waits_changed_(env.waits.Subscribe([this] { waker_.Soon(); })) {
  waker_.Soon();
}

void ReadinessWatch::Reconcile() {
  const api::Node* node = informer_.node();
  const api::NodeCondition* ready = node == nullptr ? nullptr : kube::FindCondition(*node, "Ready");
  if (ready != nullptr && ready->status() == "True") {
    not_ready_since_.reset();
    return env_.waits.Clear(kPart);
  }
  if (!not_ready_since_) not_ready_since_ = env_.loop.Mono();
  const base::MonoTime due = *not_ready_since_ + kLimit;
  if (env_.loop.Mono() < due) return waker_.At(due);
  const auto is_other = [](const Wait& wait) { return wait.reason != kReason; };
  if (std::ranges::any_of(env_.waits.List(), is_other)) return env_.waits.Clear(kPart);
  env_.waits.Set(kPart, {.reason = kReason,
                         .message = absl::StrCat(node == nullptr ? "the Node is not registered"
                                                                 : "the Node is not Ready",
                                                 " yet, and the next request for it is under way"),
                         .remedy = "if this lasts, check the link and the API server: kubectl get "
                                   "--raw '/readyz?verbose'"});
}

}  // namespace mooring::kubelet
