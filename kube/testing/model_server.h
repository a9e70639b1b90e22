#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/event/signal.h"
#include "base/event/testing/sim_loop.h"
#include "kube/api/api.h"
#include "kube/transport/transport.h"

namespace mooring::sim {

inline constexpr char kBootstrapUser[] = "system:bootstrap:simsim";

// What a node can see of an API server: Nodes, Leases, CSINodes, CSRs and Events, with versions,
// watches and the Node authorizer. e2e/contract_test.cc checks it against the real one.
class ModelServer {
 public:
  struct Reply {
    int status = 200;
    std::string body;
  };
  struct Change {
    absl::string_view kind;
    std::string name;
    std::string user;    // Empty: an administrator or a controller.
    std::string before;  // Encoded. Empty if it was created.
    std::string after;   // Empty if it was deleted.
    uint64_t version = 0;
  };

  // The content of etcd at one moment.
  struct Snapshot {
    uint64_t version = 0;
    std::map<std::pair<absl::string_view, std::string>, std::string> objects;
  };

  explicit ModelServer(SimLoop& loop) : loop_(loop) {}

  static Reply Error(int status, const std::string& reason, const std::string& message = "");

  // For a watch, the body holds the events so far. Follow delivers the later ones.
  Reply Serve(const std::string& user, const kube::WireRequest& request);
  // Returns how long the watch is to last, or nothing if the request is not a watch.
  static std::optional<absl::Duration> WatchTime(const kube::WireRequest& request);
  base::Handle Follow(const kube::WireRequest& request,
                      std::function<void(std::string frame)> send);
  // Forgets the history, so that a watch from the past gets 410.
  void Compact();
  Snapshot TakeSnapshot() const { return {version_, objects_}; }
  // Puts objects and resource versions back, and tells no subscriber. An open watch, like a new one
  // from a version of the lost history, stays silent until the versions have passed its own.
  void Restore(Snapshot snapshot);

  // These read and write as an administrator.
  template <typename T>
  std::optional<T> Find(const kube::Resource& resource, const std::string& name) const {
    const auto found = objects_.find({resource.kind, name});
    if (found == objects_.end()) return std::nullopt;
    return Parse<T>(found->second);
  }
  template <typename T>
  void Edit(const kube::Resource& resource, const std::string& name,
            const std::function<void(T&)>& edit) {
    std::optional<T> object = Find<T>(resource, name);
    if (!object) return;
    edit(*object);
    Store(resource, name, "", object->SerializeAsString());
  }
  void Erase(const kube::Resource& resource, const std::string& name);
  std::vector<std::string> Names(const kube::Resource& resource) const;
  base::Handle Subscribe(std::function<void(const Change&)> changed) {
    return changed_.Subscribe(std::move(changed));
  }

  template <typename T>
  static T Parse(const std::string& encoded) {
    T object;
    object.ParseFromString(encoded);
    return object;
  }

 private:
  struct Target;

  Reply Read(const Target& target) const;
  Reply Create(const std::string& user, const Target& target, const std::string& body);
  Reply Update(const std::string& user, const Target& target, const std::string& body);
  Reply Patch(const std::string& user, const Target& target, const std::string& body);
  Reply Store(const kube::Resource& resource, const std::string& name, const std::string& user,
              const std::string& encoded);
  void Publish(Change change);

  SimLoop& loop_;
  uint64_t version_ = 10;
  uint64_t objects_created_ = 0;
  uint64_t compacted_ = version_;
  std::map<std::pair<absl::string_view, std::string>, std::string> objects_;
  std::vector<uint64_t> restored_from_;  // The version before each restore.
  std::deque<Change> history_;
  base::Signal<const Change&> changed_;
};

}  // namespace mooring::sim
