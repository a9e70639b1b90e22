#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/event/signal.h"
#include "base/net/url.h"
#include "kube/transport/transport.h"

namespace mooring::kube {

// One address of one server.
struct Endpoint {
  base::Url server;
  std::string address;  // Empty when going through a proxy.

  // For messages, and to tell endpoints apart.
  std::string ToString() const;
};

// A connection that notices when it stalls. Its channel and its requests in flight share it, so it
// closes when it has been replaced and has drained.
class Link {
 public:
  Link(base::Loop& loop, Endpoint endpoint, std::unique_ptr<Connection> connection);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  const Endpoint& endpoint() const { return endpoint_; }
  bool open() const { return connection_->open(); }

  // Sends, and expects to hear from the peer soon.
  base::Handle Send(WireRequest request, WireReader reader);
  // Call on anything that comes from the peer.
  void Heard();

  // Tells subscribers that it takes no new request.
  void Retire() { ended_.Emit(absl::OkStatus()); }
  // Called with OK on Retire, and with an error once it has stalled.
  base::Handle OnEnd(std::function<void(const absl::Status&)> callback) {
    return ended_.Subscribe(std::move(callback));
  }

 private:
  void CheckWhenIdle();
  void Ping();

  base::Loop& loop_;
  const Endpoint endpoint_;
  const std::unique_ptr<Connection> connection_;
  base::MonoTime last_heard_;
  bool expecting_ = false;
  base::Signal<const absl::Status&> ended_;
  base::Handle timer_;
  base::Handle ping_;
};

}  // namespace mooring::kube
