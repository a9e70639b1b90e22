#include "kubelet/runtime/agent_pods.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/thread/callback_gate.h"
#include "base/thread/mutex.h"
#include "base/thread/no_throw.h"
#include "base/util/try.h"
#include "kubelet/inputs/collection_watch.h"

namespace mooring::kubelet {

// The way from a Subscription back to its AgentPods, which may be destroyed first.
struct AgentPods::Link {
  base::Mutex mutex;
  AgentPods* owner ABSL_GUARDED_BY(mutex) = nullptr;
};

class AgentPods::ActiveSubscription final : public Subscription {
 public:
  ActiveSubscription(std::shared_ptr<Link> link, std::shared_ptr<void> callback)
      : link_(std::move(link)), callback_(std::move(callback)) {}

  ~ActiveSubscription() override {
    gate->Close();
    const base::MutexLock lock(link_->mutex);
    AgentPods* owner = link_->owner;
    if (owner == nullptr) return;
    base::NoThrow([&] {
      return owner->gateway_.Run([&] { owner->pods_->subscriptions.erase(id); });
    }).IgnoreError();
  }

  const std::shared_ptr<base::CallbackGate> gate = std::make_shared<base::CallbackGate>();
  uint64_t id = 0;

 private:
  const std::shared_ptr<Link> link_;
  // The loop has only a weak reference, because the destructor of an embedder's callback may block.
  const std::shared_ptr<void> callback_;
};

AgentPods::AgentPods(Gateway& gateway, base::HookRunner& hook_runner)
    : gateway_(gateway), hook_runner_(hook_runner), link_(std::make_shared<Link>()) {
  const base::MutexLock lock(link_->mutex);
  link_->owner = this;
}

AgentPods::~AgentPods() {
  const base::MutexLock lock(link_->mutex);
  link_->owner = nullptr;
}

absl::Status AgentPods::ReportStatus(const Pod& pod, const std::string& status_json) {
  return base::NoThrow([&] {
    return gateway_.Await({}, [&](const Gateway::Finish& done) {
      return pods_->manager().ReportStatus(pod, status_json, done);
    });
  });
}

absl::Status AgentPods::Finish(const Pod& pod) {
  return base::NoThrow([&] {
    return gateway_.Await(
        {}, [&](const Gateway::Finish& done) { return pods_->manager().Finish(pod, done); });
  });
}

absl::Status AgentPods::RecordEvent(const Pod& pod, const PodEvent& event) {
  return base::NoThrow([&] {
    absl::Status status;
    MOORING_TRY(gateway_.Run([&] { status = pods_->manager().RecordEvent(pod, event); }));
    return status;
  });
}

absl::StatusOr<ResolvedContainer> AgentPods::ResolveContainer(const Pod& pod,
                                                              const std::string& container,
                                                              const ResolveOptions& options) {
  return base::NoThrow([&] {
    return gateway_.AwaitValue<ResolvedContainer>({}, [&](auto done) {
      return pods_->inputs().ResolveContainer(pod, container, options, std::move(done));
    });
  });
}

absl::StatusOr<VolumeFiles> AgentPods::ReadVolume(const Pod& pod, const std::string& volume,
                                                  const ResolveOptions& options) {
  return base::NoThrow([&] {
    return gateway_.AwaitValue<VolumeFiles>({}, [&](auto done) {
      return pods_->inputs().ReadVolume(pod, volume, options, std::move(done));
    });
  });
}

absl::StatusOr<std::unique_ptr<Subscription>> AgentPods::Subscribe(
    const std::shared_ptr<void>& callback,
    const std::function<absl::StatusOr<base::Handle>(Deliver)>& start) {
  auto subscription = std::make_unique<ActiveSubscription>(link_, callback);
  absl::Status status;
  MOORING_TRY(gateway_.Run([&] {
    if (queue_ == nullptr) queue_ = &hook_runner_.AddQueue("a subscription's callback");
    const uint64_t id = subscription->id = ++subscriptions_made_;
    absl::StatusOr<base::Handle> work =
        start([&queue = *queue_, gate = subscription->gate, id, weak = std::weak_ptr(callback)](
                  const std::string& key, bool last, std::function<void()> call) {
          const std::string own_key = absl::StrCat(id, " ", key);
          if (last) queue.Cancel(own_key);
          queue.PostLatest(own_key, [gate, weak, call = std::move(call)] {
            gate->Call([&] {
              const std::shared_ptr<void> alive =
                  weak.lock();  // The call may end the subscription.
              call();
            });
          });
        });
    status = work.status();
    if (work.ok()) pods_->subscriptions[id] = *std::move(work);
  }));
  MOORING_TRY(status);
  return subscription;
}

absl::StatusOr<std::unique_ptr<Subscription>> AgentPods::WatchVolume(
    const Pod& pod, const std::string& volume,
    std::function<void(const absl::StatusOr<VolumeFiles>&)> changed) {
  return base::NoThrow([&]() -> absl::StatusOr<std::unique_ptr<Subscription>> {
    if (!changed) return absl::InvalidArgumentError("WatchVolume needs a function to call");
    const auto callback = std::make_shared<decltype(changed)>(std::move(changed));
    return Subscribe(callback, [&](const Deliver& deliver) {
      return pods_->inputs().WatchVolume(
          pod, volume, [deliver, &call = *callback](const absl::StatusOr<VolumeFiles>& files) {
            // An error must not replace files that have yet to be delivered.
            deliver(files.ok() ? "files" : "error", true, [&call, files] { call(files); });
          });
    });
  });
}

absl::StatusOr<std::unique_ptr<Subscription>> AgentPods::Watch(
    const WatchRequest& request, std::function<void(const WatchEvent&)> changed) {
  return base::NoThrow([&]() -> absl::StatusOr<std::unique_ptr<Subscription>> {
    if (!changed) return absl::InvalidArgumentError("Watch needs a function to call");
    const auto callback = std::make_shared<decltype(changed)>(std::move(changed));
    return Subscribe(callback, [&](const Deliver& deliver) {
      return WatchCollection(pods_->env, pods_->client, request,
                             [deliver, &call = *callback](const WatchEvent& event) {
                               deliver(MergeKey(event), event.key.empty(),
                                       [&call, event] { call(event); });
                             });
    });
  });
}

}  // namespace mooring::kubelet
