#include "kubelet/core/wait_events.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace mooring::kubelet {
namespace {

// The waits of an ordinary join end before this, and so cause no Event.
constexpr absl::Duration kFirstEventDelay = absl::Seconds(3);
// The API server forgets an Event after an hour.
constexpr absl::Duration kRepeat = absl::Minutes(45);

}  // namespace

WaitEvents::WaitEvents(base::Env& env, kube::EventRecorder& events, const std::string& node_name)
    : env_(env),
      events_(events),
      node_(kube::NodeSubject(node_name)),
      waker_(env.loop, [this] { Reconcile(); }),
      subscription_(env.waits.Subscribe([this] { waker_.Soon(); })) {}

void WaitEvents::Reconcile() {
  const base::MonoTime now = env_.loop.Mono();
  const auto known = std::exchange(next_event_, {});
  for (const Wait& wait : env_.waits.List()) {
    const auto it = known.find(wait.reason);
    base::MonoTime& due =
        next_event_.emplace(wait.reason, it == known.end() ? now + kFirstEventDelay : it->second)
            .first->second;
    if (due <= now) {
      events_.Warning(node_, wait.reason, absl::StrCat(wait.message, "; remedy: ", wait.remedy));
      due = now + kRepeat;
    }
    waker_.At(due);
  }
}

}  // namespace mooring::kubelet
