#include "kubelet/pods/stray_pods.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/event/waker.h"
#include "kube/api/api.h"
#include "kube/client/retry.h"
#include "kube/informer/list.h"

namespace mooring::kubelet {
namespace {

// The warning is only advice, so its request must not compete with the join.
constexpr absl::Duration kDelay = absl::Seconds(2);

class StrayPodCheck {
 public:
  StrayPodCheck(base::Env& env, kube::Client& client, nodestatus::Presence& presence,
                std::string node_name)
      : env_(env),
        client_(client),
        node_name_(std::move(node_name)),
        waker_(env.loop, [this] { ListPods(); }),
        retry_(env.loop, client, waker_),
        reported_(presence.Subscribe([this] {
          waker_.After(kDelay);
          reported_.Reset();
        })) {}

 private:
  void ListPods() {
    if (!retry_.Due()) return;
    count_ = 0;
    request_ =
        kube::List(env_.loop, client_,
                   {.resource = kube::kPods,
                    .field_selector =
                        "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName=" + node_name_,
                    .from_cache = true},
                   {.object = [this](absl::string_view pod) { Count(pod); },
                    .done = [this](const absl::Status& status) { OnListed(status); }});
  }

  void Count(absl::string_view encoded) {
    api::AnyObject pod;
    if (count_ == 0 && pod.ParseFromArray(encoded.data(), static_cast<int>(encoded.size()))) {
      first_ = pod.metadata().namespace_() + "/" + pod.metadata().name();
    }
    ++count_;
  }

  void OnListed(const absl::Status& status) {
    const base::Handle finished = std::move(request_);
    if (!status.ok() && kube::HttpStatus(status) / 100 != 4) return retry_.Failed();
    if (!status.ok() || count_ == 0) return;
    env_.log.Warning(
        "Pods are bound to this node, and nothing here runs them; drain it, and keep DaemonSets "
        "off it with a taint",
        {{"count", count_}, {"first", first_}});
  }

  base::Env& env_;
  kube::Client& client_;
  const std::string node_name_;
  int count_ = 0;
  std::string first_;
  base::Waker waker_;
  kube::Retry retry_;
  base::Handle reported_;
  base::Handle request_;
};

}  // namespace

base::Handle WarnOfStrayPods(base::Env& env, kube::Client& client, nodestatus::Presence& presence,
                             std::string node_name) {
  return base::Handle::Own(
      std::make_unique<StrayPodCheck>(env, client, presence, std::move(node_name)));
}

}  // namespace mooring::kubelet
