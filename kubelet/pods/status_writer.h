#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/env/watchdog.h"
#include "base/event/handle.h"
#include "base/event/rate_limiter.h"
#include "base/event/waker.h"
#include "kube/client/client.h"
#include "kube/client/retry.h"
#include "kubelet/pods/node_facts.h"
#include "kubelet/pods/pod_source.h"
#include "kubelet/pods/status_rules.h"
#include "mooring/pod.h"

namespace mooring::kubelet {

// Makes the API server's pods agree with what the runtime has declared: it patches their statuses,
// and deletes those that are finished. A pod that the server refuses delays no other. Used on the
// loop.
class StatusWriter {
 public:
  // More would crowd a slow link, which the heartbeat shares.
  static constexpr int kMaxInFlight = 8;

  // The references outlive it.
  StatusWriter(base::Env& env, kube::Client& client, const PodSource& pods, NodeFactsSource& node);
  StatusWriter(const StatusWriter&) = delete;
  StatusWriter& operator=(const StatusWriter&) = delete;

  // Returns null if nothing has been declared for that UID.
  const Declaration* Find(const std::string& uid) const;
  size_t size() const { return entries_.size(); }
  void Set(const Pod& id, Declaration declaration);
  void Erase(const std::string& uid);

  // The owner calls these after the watch has changed a pod, and after each live list. `gone` gets
  // the UID of each declaration that the list has no pod for, which is then erased.
  void OnPodChanged(const std::string& uid);
  void OnListed(const std::function<void(const std::string&)>& gone);

 private:
  struct Entry {
    Pod id;
    Declaration declaration;
    // The pod as a reply showed it, for as long as the watch is behind that.
    std::string reply;
    // What still differed after the last write. The server drops the fields that it does not know.
    std::string residue;
    bool written = false;          // The server has taken this declaration at least once.
    uint64_t patched_version = 0;  // The version that the last patch was based on.
    bool conflicted = false;       // That version was out of date.
    bool refused = false;          // The server has refused this declaration as invalid.
    bool done = false;             // The pod is gone, or the final DELETE is made.
    bool queued = false;
    // Paces the writes that only undo another writer's, and those that lost a conflict.
    base::RateLimiter repeats{5, absl::Seconds(10)};
    base::Backoff backoff{absl::Seconds(1), absl::Minutes(1)};
    base::Handle delay;
    base::Handle request;
  };
  enum class Step { kRead, kPatch, kDelete };

  void Enqueue(Entry& entry);
  void EnqueueAfter(Entry& entry, absl::Duration delay);
  void Reconcile();
  // Sends the pod's next request, if it needs one.
  void Advance(Entry& entry);
  void Send(Entry& entry, Step step, kube::Request request);
  void OnReply(Entry& entry, Step step, const Declaration& sent, absl::StatusOr<std::string> reply);
  void OnError(Entry& entry, Step step, const absl::Status& error);
  std::string Changes(const Entry& entry, const std::string& pod) const;
  void ShowRefusals();

  base::Env& env_;
  kube::Client& client_;
  const PodSource& pods_;
  NodeFactsSource& node_;
  std::map<std::string, Entry> entries_;  // By UID.
  std::deque<std::string> queue_;
  int in_flight_ = 0;
  std::map<std::string, absl::Status> refusals_;  // By UID.
  base::Watchdog stalled_;
  base::Watchdog refusing_;
  base::Waker waker_;
  kube::Retry retry_;
  base::Handle node_changed_;
};

}  // namespace mooring::kubelet
