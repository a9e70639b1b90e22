#include "mooring/fake_agent.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/env.h"
#include "base/event/real_loop.h"
#include "base/fs/memory_files.h"
#include "base/thread/hook_runner.h"
#include "base/thread/no_throw.h"
#include "base/util/json.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kubelet/fake/memory_cluster.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/pods/pod_json.h"
#include "kubelet/runtime/agent_pods.h"
#include "kubelet/runtime/pod_host.h"

namespace mooring::kubelet {

class FakeAgent::Impl {
 public:
  Impl(Hooks hooks, std::unique_ptr<base::HookRunner> runner, std::unique_ptr<base::RealLoop> loop)
      : hooks_(std::move(hooks)), runner_(std::move(runner)), loop_(std::move(loop)) {
    loop_->Run([this] {
      env_.emplace(*loop_, std::make_shared<base::MemoryFiles>(), nullptr, runner_->log());
      cluster_.emplace(*loop_, kNodeName);
      test_gateway_.Open(env_->waits);
    });
  }

  ~Impl() {
    loop_->Run([this] {
      test_gateway_.Close();
      cluster_.reset();
      env_.reset();
    });
  }

  absl::Status Start() {
    return OnCluster([this](MemoryCluster& cluster) {
      if (std::exchange(started_, true)) {
        return absl::FailedPreconditionError("an Agent starts only once");
      }
      node_.emplace(*env_, cluster, Options{.node_name = kNodeName});
      node_->node.Set(
          {.ips = {"192.0.2.1"},
           .allocatable = {{"cpu", "4"}, {"memory", "8Gi"}, {"ephemeral-storage", "64Gi"}}});
      node_->ConnectHooks(hooks_, *runner_);
      pods_.Connect(*node_);
      gateway_.Open(env_->waits);
      return absl::OkStatus();
    });
  }

  void Stop() {
    loop_->Run([this] {
      started_ = true;
      gateway_.Close();
      node_.reset();
    });
    runner_->Shutdown();
  }

  absl::Status OnCluster(const std::function<absl::Status(MemoryCluster&)>& action) {
    return base::NoThrow([&] {
      absl::Status status;
      MOORING_TRY(test_gateway_.Run([&] { status = action(*cluster_); }));
      return status;
    });
  }

  // `what` says what has failed to happen to the pod.
  absl::Status Until(const std::string& key, absl::string_view what, absl::Duration timeout,
                     const std::function<bool(const MemoryCluster&)>& condition) {
    return base::NoThrow([&] {
      std::string pod;
      const absl::Status status = test_gateway_.Until(
          {timeout}, [this](auto changed) { return cluster_->Subscribe(std::move(changed)); },
          [&] {
            pod = cluster_->Get("Pod", key);
            return condition(*cluster_);
          });
      if (!absl::IsDeadlineExceeded(status)) return status;
      return absl::DeadlineExceededError(base::Printable(
          absl::StrCat("after ", absl::FormatDuration(timeout), ", pod ", key, " ", what, "; ",
                       pod.empty() ? "there is no pod with that NAMESPACE/NAME" : "it is ", pod)));
    });
  }

  PodServices& pods() { return pods_; }

 private:
  static constexpr char kNodeName[] = "fake-node";

  const Hooks hooks_;
  const std::unique_ptr<base::HookRunner> runner_;
  const std::unique_ptr<base::RealLoop> loop_;
  Gateway gateway_{*loop_};       // The runtime's, which is open from Start to Stop.
  Gateway test_gateway_{*loop_};  // The test's, which is always open.
  AgentPods pods_{gateway_, *runner_};

  // These are used on the loop.
  bool started_ = false;
  std::optional<base::Env> env_;
  std::optional<MemoryCluster> cluster_;
  std::optional<PodHost> node_;
};

absl::StatusOr<std::unique_ptr<FakeAgent>> FakeAgent::Create(Hooks hooks) {
  return base::NoThrow([&]() -> absl::StatusOr<std::unique_ptr<FakeAgent>> {
    auto runner =
        std::make_unique<base::HookRunner>(hooks.log ? hooks.log : base::WriteToStderr, 0);
    MOORING_ASSIGN(auto loop,
                   base::RealLoop::Start({.log = runner->log(), .watch_directories = false}));
    return std::unique_ptr<FakeAgent>(new FakeAgent(
        std::make_unique<Impl>(std::move(hooks), std::move(runner), std::move(loop))));
  });
}

FakeAgent::FakeAgent(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
FakeAgent::~FakeAgent() { Stop(); }

absl::Status FakeAgent::Start() { return impl_->Start(); }

void FakeAgent::Stop() {
  base::CatchExceptions([this] { impl_->Stop(); }).IgnoreError();
}

PodServices& FakeAgent::pods() { return impl_->pods(); }

absl::Status FakeAgent::Apply(const std::string& json) {
  return impl_->OnCluster([&](MemoryCluster& cluster) { return cluster.Apply(json); });
}

absl::Status FakeAgent::Delete(const std::string& kind, const std::string& key,
                               absl::Duration grace) {
  return impl_->OnCluster([&](MemoryCluster& cluster) { return cluster.Delete(kind, key, grace); });
}

void FakeAgent::SetOnline(bool online) {
  const auto set = [online](MemoryCluster& cluster) {
    cluster.SetOnline(online);
    return absl::OkStatus();
  };
  impl_->OnCluster(set).IgnoreError();
}

absl::StatusOr<Pod> FakeAgent::WaitForPhase(const std::string& key, const std::string& phase,
                                            absl::Duration timeout) {
  std::string found;
  MOORING_TRY(impl_->Until(key, "is not " + phase, timeout, [&](const MemoryCluster& cluster) {
    const std::string pod = cluster.Get("Pod", key);
    if (found.empty() && base::TextAt(base::ParseJson(pod), "/status/phase") == phase) found = pod;
    return !found.empty();
  }));
  return ParsePod(found);
}

absl::Status FakeAgent::WaitForDeletion(const std::string& key, absl::Duration timeout) {
  return impl_->Until(key, "is still there", timeout, [&](const MemoryCluster& cluster) {
    return cluster.Get("Pod", key).empty();
  });
}

absl::StatusOr<PodEvent> FakeAgent::WaitForEvent(const std::string& key, const std::string& reason,
                                                 absl::Duration timeout) {
  std::optional<PodEvent> found;
  MOORING_TRY(
      impl_->Until(key, "has no Event " + reason, timeout, [&](const MemoryCluster& cluster) {
        for (const auto& [pod, event] : cluster.events()) {
          if (pod == key && event.reason == reason) found = event;
        }
        return found.has_value();
      }));
  return *found;
}

}  // namespace mooring::kubelet
