#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "kube/client/client.h"
#include "kube/client/retry.h"
#include "kube/informer/node_informer.h"
#include "nodestatus/request_watchdog.h"
#include "proto/node.pb.h"

namespace mooring::nodestatus {

// The latest known copy of the Node, which is the informer's or the reply to a later write.
//
// The view reads the Node from the server whenever neither can be trusted: when the informer says
// that the Node is gone, when a write may or may not have landed, when the resource version goes
// backwards, and when the watch fails to catch up with a reply. Writers pause during that read.
class NodeView {
 public:
  NodeView(base::Env& env, kube::Client& client, kube::NodeInformer& informer);

  const std::string& name() const { return informer_.name(); }
  // False before the first list, and while the Node has to be read again.
  bool current() const { return informer_.synced() && !stale_; }
  // Null unless the Node is known to exist.
  const api::Node* node() const { return present_ ? last_seen_.get() : nullptr; }
  // The last copy, even if the Node has been deleted. It has no UID if there has never been one.
  const api::Node& last_seen() const { return *last_seen_; }
  const std::string& version() const { return last_seen_->metadata().resource_version(); }

  // Takes in the reply to a write that was sent when version() was `version_at_send`.
  void NoteReply(api::Node node, const std::string& version_at_send);
  // Keeps the watch from repeating the next write's reply. NoteReply or NoteFailure must follow.
  void PauseWatch() { informer_.Pause(); }
  void NoteFailure() { informer_.Resume(nullptr); }
  // Has the Node read again.
  void MarkStale();

  base::Handle Subscribe(std::function<void()> changed) {
    return changed_.Subscribe(std::move(changed));
  }

 private:
  void OnInformerChanged();
  void Read();
  void OnRead(absl::StatusOr<api::Node> node, const std::string& version_at_send);
  void Adopt(std::shared_ptr<const api::Node> node);
  void ExpectWatchToCatchUp();
  bool WasDeleted(const api::Node& node) const;

  base::Env& env_;
  kube::Client& client_;
  kube::NodeInformer& informer_;
  std::shared_ptr<const api::Node> last_seen_ = std::make_shared<api::Node>();
  std::string informer_version_;
  bool present_ = false;
  bool stale_ = false;
  base::Signal<> changed_;
  base::Waker waker_;
  kube::Retry retry_;
  RequestWatchdog watchdog_;
  base::Watchdog watch_trails_;
  base::Handle informer_changed_;
  base::Handle watch_deadline_;
  base::Handle read_;
};

// Compares resource versions. They are decimal numbers that grow, unless etcd is restored.
bool IsOlder(const std::string& version, const std::string& other);

// Makes the Node the owner of an object, so that the garbage collector deletes the object with it.
// Replaces any other Node as the owner. Returns whether it changed anything.
bool SetOwner(const api::Node& node, api::ObjectMeta& object);

}  // namespace mooring::nodestatus
