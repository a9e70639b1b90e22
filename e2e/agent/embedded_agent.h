#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "base/thread/mutex.h"
#include "e2e/harness/node.h"
#include "mooring/agent.h"

// Helpers for tests that run Agents in their own process.
namespace mooring::e2e {

inline constexpr absl::Duration kTimeout = absl::Seconds(90);

// Records what hooks have been told, for the test's own thread to read.
class HookCalls {
 public:
  void Add(std::string item) {
    const base::MutexLock lock(mutex_);
    items_.push_back(std::move(item));
  }
  int Count(const std::string& part = "") const {
    const base::MutexLock lock(mutex_);
    return std::ranges::count_if(
        items_, [&](const std::string& item) { return absl::StrContains(item, part); });
  }
  void Await(const std::string& part) const {
    e2e::Await("a hook to be told of " + part, [&] { return Count(part) > 0; });
  }

 private:
  mutable base::Mutex mutex_;
  std::vector<std::string> items_ ABSL_GUARDED_BY(mutex_);
};

inline std::unique_ptr<kubelet::Agent> NewAgent(Node& node, kubelet::Hooks hooks = {}) {
  if (!hooks.log) hooks.log = [](const LogRecord&) {};
  node.config.try_emplace("nodeLeaseDurationSeconds", "8");
  return Must(
      kubelet::Agent::Create(Must(kubelet::OptionsFromFlags(node.Args())), std::move(hooks)));
}

inline void StartUntilServing(kubelet::Agent& agent, const Node& node) {
  Must(agent.Start());
  Must(agent.WaitForReady(kTimeout));
  Await("a serving certificate", [&] { return node.Secure("/healthz").ok(); });
}

inline std::unique_ptr<kubelet::Agent> ReadyAgent(Node& node, kubelet::Hooks hooks = {}) {
  std::unique_ptr<kubelet::Agent> agent = NewAgent(node, std::move(hooks));
  StartUntilServing(*agent, node);
  return agent;
}

// Whether the agent shows a wait with this reason, whose message contains `part`.
inline bool ShowsWait(const kubelet::Agent& agent, const std::string& reason,
                      const std::string& part = "") {
  return std::ranges::any_of(agent.Status().waits, [&](const Wait& wait) {
    return wait.reason == reason && absl::StrContains(wait.message, part);
  });
}

// Binds a pod to the node, and returns its path.
inline std::string CreatePod(const Node& node, const std::string& name) {
  const std::string pods = "/api/v1/namespaces/default/pods";
  Create(pods, R"({"metadata":{"name":")" + name + R"("},"spec":{"nodeName":")" + node.name() +
                   R"(","automountServiceAccountToken":false,
                   "containers":[{"name":"c","image":"none"}]}})");
  return pods + "/" + name;
}

}  // namespace mooring::e2e
