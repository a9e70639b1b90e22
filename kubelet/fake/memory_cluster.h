#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/event/signal.h"
#include "kube/client/client.h"
#include "mooring/pod_services.h"

namespace mooring::kubelet {

// A client whose API server is in memory. It serves what a node's pods call for: lists and watches
// in JSON, a pod's status and deletion, tokens and Events. Used on the loop.
class MemoryCluster final : public kube::Client {
 public:
  MemoryCluster(base::Loop& loop, std::string node_name)
      : loop_(loop), node_name_(std::move(node_name)) {}

  // These three are FakeAgent's.
  absl::Status Apply(const std::string& json);
  absl::Status Delete(const std::string& kind, const std::string& key, absl::Duration grace);
  void SetOnline(bool online);

  // Returns the object's JSON, or "" if there is none.
  std::string Get(const std::string& kind, const std::string& key) const;
  // The Events so far, each with the NAMESPACE/NAME of its pod.
  const std::vector<std::pair<std::string, PodEvent>>& events() const { return events_; }
  // Called after each change to an object or to the Events.
  base::Handle Subscribe(std::function<void()> changed) {
    return changed_.Subscribe(std::move(changed));
  }
  // Sees each call before it is served, and fails it by returning an error. It may be null.
  void Intercept(std::function<absl::Status(const kube::Request&)> intercept) {
    intercept_ = std::move(intercept);
  }

  base::Handle Call(kube::Request request,
                    std::function<void(absl::StatusOr<std::string>)> done) override;
  base::Handle Stream(kube::Request request, std::function<void(absl::string_view)> data,
                      std::function<void(absl::Status)> done) override;
  base::Handle OnRecovered(std::function<void()> callback) override {
    return recovered_.Subscribe(std::move(callback));
  }

  // It has no connection, credential or CA.
  void SetCluster(kube::Cluster /*cluster*/) override {}
  void SetCredential(kube::Credential /*credential*/) override {}
  base::Handle ProveCredential(kube::Credential /*credential*/, kube::Request /*probe*/,
                               std::function<void(absl::Status)> done) override {
    return loop_.After(absl::ZeroDuration(), [done = std::move(done)] { done(absl::OkStatus()); });
  }
  base::Handle OnAnswer(std::function<void(int)> /*callback*/) override { return {}; }
  base::Handle OnClusterChanged(std::function<void()> /*callback*/) override { return {}; }
  base::SharedString ca_pem() const override { return {}; }
  std::string endpoint() const override { return ""; }
  const Counts& counts() const override { return counts_; }

 private:
  using Id = std::pair<std::string, std::string>;  // The resource, such as "pods", and the key.
  struct Change {
    Id id;
    std::string json;
    bool deleted = false;
  };
  struct Target;
  class Watch;

  absl::StatusOr<std::string> Serve(const kube::Request& request);
  absl::StatusOr<std::string> ServePod(const kube::Request& request, const Id& id);
  std::string List(const Target& target) const;
  // Gives the object the next resource version, and returns it with that.
  std::string Write(const Id& id, const std::string& json, bool deleted = false);

  base::Loop& loop_;
  const std::string node_name_;
  bool online_ = true;
  std::map<Id, std::string> objects_;
  std::vector<Change> history_;  // The change at index N made version N + 2.
  std::vector<std::pair<std::string, PodEvent>> events_;
  uint64_t tokens_ = 0;
  std::function<absl::Status(const kube::Request&)> intercept_;
  base::Signal<> changed_;
  base::Signal<> recovered_;
  const Counts counts_;
};

}  // namespace mooring::kubelet
