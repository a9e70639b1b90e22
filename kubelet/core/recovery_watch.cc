#include "kubelet/core/recovery_watch.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"

namespace mooring::kubelet {
namespace {

constexpr char kPart[] = "recovery";
constexpr const char* kReason = base::Reason("Recovering");
constexpr absl::Duration kLimit = absl::Seconds(25);

}  // namespace

RecoveryWatch::RecoveryWatch(base::Env& env, kube::NodeInformer& informer,
                             nodestatus::Presence& presence, absl::Duration lease_duration)
    : env_(env),
      informer_(informer),
      presence_(presence),
      heartbeat_limit_(lease_duration * 0.3 + kLimit),  // A heartbeat is due after about a quarter.
      waker_(env.loop, [this] { Reconcile(); }),
      node_changed_(informer.Subscribe([this] { waker_.Soon(); })),
      waits_changed_(env.waits.Subscribe([this] { waker_.Soon(); })),
      presence_changed_(presence.Subscribe([this] { waker_.Soon(); })) {
  waker_.Soon();
}

const char* RecoveryWatch::FindOverdue() {
  const base::MonoTime now = env_.loop.Mono();
  const absl::Duration left = heartbeat_limit_ - presence_.state().heartbeat_age;
  const api::Node* node = informer_.node();
  const api::NodeCondition* ready = node == nullptr ? nullptr : kube::FindCondition(*node, "Ready");
  if (ready != nullptr && ready->status() == "True") {
    not_ready_since_.reset();
  } else {
    // The news may come late, so the time counts from when the heartbeat became overdue.
    const base::MonoTime since = not_ready_since_.emplace(
        not_ready_since_.value_or(now + std::min(left, absl::ZeroDuration())));
    if (now >= since + kLimit)
      return node == nullptr ? "the Node is not registered" : "the Node is not Ready";
    waker_.At(since + kLimit);
  }
  if (left <= absl::ZeroDuration()) return "the Lease is not renewed";
  waker_.After(left);
  return nullptr;
}

void RecoveryWatch::Reconcile() {
  const char* overdue = FindOverdue();
  const auto is_other = [](const Wait& wait) { return wait.reason != kReason; };
  if (overdue == nullptr || std::ranges::any_of(env_.waits.List(), is_other))
    return env_.waits.Clear(kPart);
  env_.waits.Set(kPart, {.reason = kReason,
                         .message = absl::StrCat(overdue, " yet, and the agent is working on it"),
                         .remedy = "if this lasts, check the link and the API server: kubectl get "
                                   "--raw '/readyz?verbose'"});
}

}  // namespace mooring::kubelet
