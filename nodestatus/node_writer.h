#pragma once

#include <functional>
#include <string>

#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/event/waker.h"
#include "kube/client/client.h"
#include "kube/client/retry.h"
#include "nodestatus/node_view.h"

namespace mooring::nodestatus {

// Sends one part's patches for the Node: one at a time, backing off after errors, and at most about
// one a second after a burst, so that a fight with another writer stays small.
class NodeWriter {
 public:
  // `refused` is the wait to show, under `part`, while the server refuses the patches.
  NodeWriter(base::Env& env, kube::Client& client, NodeView& view, base::Waker& waker,
             std::string part, Wait refused);

  // The Node to work out a patch for. Null while that would be pointless; the waker will follow.
  const api::Node* Base() const { return request_ || !view_.settled() ? nullptr : view_.node(); }
  // Whether a patch may go now. If not, the waker will follow.
  bool Due();
  // Calls `written` with the reply if it succeeds, and wakes the part either way.
  void Send(std::string patch, absl::string_view subresource,
            std::function<void(const api::Node&)> written);
  // There is nothing to write, so nothing is being refused.
  void Idle() { env_.waits.Clear(part_); }

 private:
  base::Env& env_;
  kube::Client& client_;
  NodeView& view_;
  base::Waker& waker_;
  const std::string part_;
  const Wait refused_;
  base::MonoTime rested_;  // When the whole burst is available again.
  kube::Retry retry_;
  base::Handle request_;
};

}  // namespace mooring::nodestatus
