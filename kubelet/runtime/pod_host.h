#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/thread/hook_runner.h"
#include "kube/client/client.h"
#include "kubelet/inputs/pod_inputs.h"
#include "kubelet/pods/node_facts.h"
#include "kubelet/pods/pod_manager.h"
#include "kubelet/pods/pod_source.h"
#include "mooring/agent.h"

namespace mooring::kubelet {

// All that one node keeps on the loop for a runtime. The Agent and the FakeAgent each have one,
// over different clients.
class PodHost {
 public:
  // It reads the node's name, its root directory and the persistence settings from `options`.
  PodHost(base::Env& env, kube::Client& client, const Options& options);

  ~PodHost() { Disconnect(); }

  // Calls the embedder's `on_pod` and `on_pods_listed` from now on, which must outlive `runner`.
  // However long they block, their queue holds little more than one event for each pod that exists
  // or that they have been told of.
  void ConnectHooks(const Hooks& hooks, base::HookRunner& runner);

  // Ends the calls of those hooks and of every subscription.
  void Disconnect() {
    observers.clear();
    subscriptions.clear();
  }

  // Unless pods are persisted, these two are made on first use, since many nodes run no pod.
  PodManager& manager();
  PodInputs& inputs();

  base::Env& env;
  kube::Client& client;
  NodeFactsSource node;
  PodSource source;
  std::map<uint64_t, base::Handle> subscriptions;  // The work behind each Subscription.
  std::vector<base::Handle> observers;

 private:
  const std::string node_name_;
  const std::string directory_;
  const bool persist_;
  const bool persist_secrets_;
  std::unique_ptr<PodManager> manager_;
  std::unique_ptr<PodInputs> inputs_;
  std::vector<base::Handle> discarding_;
};

}  // namespace mooring::kubelet
