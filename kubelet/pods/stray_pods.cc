#include "kubelet/pods/stray_pods.h"

#include <memory>
#include <string>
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

// It is only advice, and must not compete with the join.
constexpr absl::Duration kDelay = absl::Seconds(2);

class Lookout {
 public:
  explicit Lookout(Member& member)
      : member_(member),
        waker_(member.env().loop, [this] { Look(); }),
        retry_(member.env().loop, member.client(), waker_),
        reported_(member.presence().Subscribe([this] {
          waker_.After(kDelay);
          reported_.Reset();
        })) {}

 private:
  void Look() {
    if (!retry_.Due()) return;
    const std::string selector =
        "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName=" + member_.options().node_name;
    request_ = member_.client().Call(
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
    member_.env().log.Warning(
        "Pods are bound to this node, and nothing here runs them; drain it, and keep DaemonSets "
        "off it with a taint",
        {{"count", pods.size()},
         {"first", first.metadata().namespace_() + "/" + first.metadata().name()}});
  }

  Member& member_;
  base::Waker waker_;
  kube::Retry retry_;
  base::Handle reported_;
  base::Handle request_;
};

}  // namespace

base::Handle WarnOfStrayPods(Member& member) {
  return base::Handle::Own(std::make_unique<Lookout>(member));
}

}  // namespace mooring::kubelet
