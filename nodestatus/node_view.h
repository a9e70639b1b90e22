#pragma once

#include <functional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "kube/client/client.h"
#include "kube/client/retry.h"
#include "kube/informer/node_informer.h"
#include "proto/node.pb.h"

namespace mooring::nodestatus {

// The freshest that is known of the Node: the informer's copy, or the reply to a later write. It
// believes that the Node has gone only after a live read.
class NodeView {
 public:
  NodeView(base::Env& env, kube::Client& client, kube::NodeInformer& informer);

  const std::string& name() const { return informer_.name(); }
  // False before the first list, and while a live read is due.
  bool settled() const { return informer_.synced() && !doubt_; }
  // Null unless the Node exists, as far as is known.
  const api::Node* node() const { return present_ ? &last_seen_ : nullptr; }
  // Without a UID if there has never been one.
  const api::Node& last_seen() const { return last_seen_; }

  // Takes in the reply to a write.
  void Learn(api::Node node);
  // Has the Node read again, after a write that may or may not have landed.
  void Doubt();

  base::Handle Subscribe(std::function<void()> changed) {
    return changed_.Subscribe(std::move(changed));
  }

 private:
  void OnInformed();
  void Read();
  void Take(api::Node node);

  base::Env& env_;
  kube::Client& client_;
  kube::NodeInformer& informer_;
  api::Node last_seen_;
  bool present_ = false;
  bool doubt_ = false;
  base::MonoTime learnt_;
  base::Signal<> changed_;
  base::Waker waker_;
  kube::Retry retry_;
  base::Handle informed_;
  base::Handle read_;
};

// The Node as the owner of an object, which the garbage collector then deletes with it. Replaces
// any other Node, and tells whether that changed anything.
bool SetOwner(const api::Node& node, api::ObjectMeta& object);

// Shows `wait` under `part` if the server itself has refused a request. The client speaks for one
// that is away, and a conflict passes by itself.
void ShowRefusal(base::Env& env, absl::string_view part, const absl::Status& error, Wait wait);

}  // namespace mooring::nodestatus
