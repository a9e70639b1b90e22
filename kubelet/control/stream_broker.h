#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "absl/status/status.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "kubelet/control/runtime_messages.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/grpc/grpc_session.h"
#include "mooring/streams.h"

namespace mooring::kubelet::control {

// Passes kubectl's requests to the runtime that is connected, and joins each to the ServeStream
// call that answers it. Each direction has one message in flight, so back-pressure reaches from end
// to end. Used on the loop, except for the handlers.
class StreamBroker {
 public:
  // Sends a request to the runtime, or says why it cannot.
  using Offer = std::function<absl::Status(const v1::StreamRequest&)>;

  // `gateway` must close before the broker is destroyed, and outlive the handlers.
  StreamBroker(base::Loop& loop, Gateway& gateway, Offer offer);
  StreamBroker(const StreamBroker&) = delete;
  StreamBroker& operator=(const StreamBroker&) = delete;

  // Sets each handler that `handlers` lacks. They may outlive the broker.
  void FillIn(StreamHandlers& handlers);

  // The ServeStream method.
  base::Handle Serve(const v1::StreamOutput& first, GrpcCall& call);

 private:
  class Forwarder;
  struct Session {
    GrpcCall* call = nullptr;  // It is null before the runtime answers, and after it has gone.
    bool answered = false;
    absl::Status ended;  // Once it is an error, no more passes.
    // What the handler's two threads are waiting in.
    Gateway::Finish awaiting_output;
    Gateway::Finish awaiting_room;
  };

  void End(uint64_t id, const absl::Status& why);

  Gateway& gateway_;
  const Offer offer_;
  uint64_t next_id_;
  std::map<uint64_t, Session> sessions_;
};

}  // namespace mooring::kubelet::control
