#include "kubelet/pods/stray_pods.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/event/waker.h"
#include "base/net/url.h"
#include "kube/api/api.h"
#include "kube/client/retry.h"
#include "kube/wire/wire.h"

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
    const std::string selector =
        "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName=" + node_name_;
    request_ = client_.Call(
        {.target = absl::StrCat(
             kube::kPods.path, "?resourceVersion=0&fieldSelector=", base::PercentEncode(selector))},
        [this](const absl::StatusOr<std::string>& body) {
          if (!body.ok() && kube::HttpStatus(body.status()) / 100 != 4) return retry_.Failed();
          if (body.ok())
            Warn(kube::DecodeListPage(*body, false).value_or(kube::ListPage()).objects);
        });
  }

  void Warn(const std::vector<std::string>& pods) {
    api::AnyObject first;
    if (pods.empty() || !first.ParseFromString(pods.front())) return;
    env_.log.Warning(
        "Pods are bound to this node, and nothing here runs them; drain it, and keep DaemonSets "
        "off it with a taint",
        {{"count", pods.size()},
         {"first", first.metadata().namespace_() + "/" + first.metadata().name()}});
  }

  base::Env& env_;
  kube::Client& client_;
  const std::string node_name_;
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
