#include "kubelet/control/stream_broker.h"

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "base/thread/start_thread.h"
#include "base/util/cord.h"
#include "base/util/try.h"

namespace mooring::kubelet::control {
namespace {

constexpr absl::Duration kAnswerTimeout = absl::Seconds(10);

// Keeps `finish` in `slot` until it is called or its caller stops waiting.
base::Handle Park(Gateway::Finish& slot, Gateway::Finish finish) {
  slot = std::move(finish);
  return base::Handle([&slot] { slot = nullptr; });
}

void Wake(Gateway::Finish& slot, const absl::Status& status) {
  if (slot) std::exchange(slot, nullptr)(status);
}

}  // namespace

// Serves one request on its handler's thread. It touches the broker only through the gateway.
class StreamBroker::Forwarder {
 public:
  Forwarder(StreamBroker& broker, Gateway& gateway, Stream& stream)
      : broker_(broker), gateway_(gateway), stream_(stream) {}

  absl::StatusOr<int> Run(v1::StreamRequest request) {
    MOORING_TRY(Open(request));
    std::thread input;
    const absl::Cleanup close = [&] {
      stream_.OnClose(nullptr);
      stream_.OnResize(nullptr);
      stream_.CloseInput();
      OnLoop([&] { broker_.End(id_, absl::CancelledError("the user has gone")); });
      if (input.joinable()) input.join();
      OnLoop([&] { broker_.sessions_.erase(id_); });
    };
    stream_.OnClose(
        [this] { OnLoop([&] { broker_.End(id_, absl::CancelledError("the user has gone")); }); });
    MOORING_TRY(AwaitAnswer());
    stream_.OnResize([this](TerminalSize size) { SendSize(size); });
    MOORING_ASSIGN(input, base::StartThread([this] { CopyInput(); }));
    return CopyOutput();
  }

 private:
  // Once the gateway is closed there is nothing left to do on the loop.
  void OnLoop(const std::function<void()>& action) { gateway_.Run(action).IgnoreError(); }
  Session& session() { return broker_.sessions_.at(id_); }

  absl::Status Open(v1::StreamRequest& request) {
    absl::Status offered;
    MOORING_TRY(gateway_.Run([&] {
      request.set_id(id_ = ++broker_.next_id_);
      offered = broker_.offer_(request);
      if (offered.ok()) broker_.sessions_[id_];
    }));
    return offered;
  }

  absl::Status AwaitAnswer() {
    const absl::Status status =
        gateway_.Await({kAnswerTimeout}, [&](const Gateway::Finish& finish) {
          if (session().answered || !session().ended.ok()) finish(session().ended);
          return Park(session().awaiting_output, finish);
        });
    if (!absl::IsDeadlineExceeded(status)) return status;
    return absl::UnavailableError("this node's runtime has not answered for " +
                                  absl::FormatDuration(kAnswerTimeout));
  }

  absl::StatusOr<int> CopyOutput() {
    while (true) {
      MOORING_ASSIGN(const v1::StreamOutput message, NextOutput());
      if (message.has_output()) stream_.Write(message.output());
      if (message.has_error_output()) stream_.WriteError(message.error_output());
      if (message.close_output()) stream_.CloseOutput();
      if (!message.has_result()) continue;
      OnLoop([&] {
        if (session().call != nullptr) session().call->Finish(absl::OkStatus());
      });
      return FromMessage(message.result());
    }
  }

  absl::StatusOr<v1::StreamOutput> NextOutput() {
    std::optional<std::string> bytes;
    MOORING_TRY(gateway_.Await({}, [&](const Gateway::Finish& finish) {
      Session& waiting = session();
      if (!waiting.ended.ok()) {
        finish(waiting.ended);
        return base::Handle();
      }
      waiting.call->Receive([&waiting, &bytes](std::optional<std::string> received) {
        if (!waiting.awaiting_output) return;
        bytes = std::move(received);
        Wake(waiting.awaiting_output, absl::OkStatus());
      });
      return Park(waiting.awaiting_output, finish);
    }));
    v1::StreamOutput message;
    if (bytes && message.ParseFromString(*bytes)) return message;
    return absl::UnavailableError("this node's runtime ended the stream with no result");
  }

  void CopyInput() {
    std::array<char, size_t{32} << 10> buffer{};
    v1::StreamInput message;
    while (const size_t size = stream_.Read(buffer.data(), buffer.size())) {
      message.set_input(buffer.data(), size);
      if (!Send(message).ok()) return;
    }
    message.set_close_input(true);
    Send(message).IgnoreError();
  }

  absl::Status Send(const v1::StreamInput& message) {
    absl::Cord bytes = base::ToCord(message.SerializeAsString());
    return gateway_.Await({}, [&](const Gateway::Finish& finish) {
      Session& waiting = session();
      if (!waiting.ended.ok()) {
        finish(waiting.ended);
        return base::Handle();
      }
      waiting.call->Append(std::move(bytes));
      waiting.call->AwaitDrained([&waiting] { Wake(waiting.awaiting_room, absl::OkStatus()); });
      return Park(waiting.awaiting_room, finish);
    });
  }

  void SendSize(TerminalSize size) {
    v1::StreamInput message;
    message.mutable_resize()->set_width(size.width);
    message.mutable_resize()->set_height(size.height);
    OnLoop([&] {
      if (session().ended.ok()) session().call->Append(base::ToCord(message.SerializeAsString()));
    });
  }

  StreamBroker& broker_;
  Gateway& gateway_;
  Stream& stream_;
  uint64_t id_ = 0;
};

// The IDs begin at random, so that an answer to an earlier agent's request fits none of this one's.
StreamBroker::StreamBroker(base::Loop& loop, Gateway& gateway, Offer offer)
    : gateway_(gateway), offer_(std::move(offer)), next_id_(loop.Random() >> 16) {}

void StreamBroker::FillIn(StreamHandlers& handlers) {
  const auto forward = [this, &gateway = gateway_](v1::StreamRequest request, Stream& stream) {
    return Forwarder(*this, gateway, stream).Run(std::move(request));
  };
  if (!handlers.logs) {
    handlers.logs = [forward](const LogRequest& request, Stream& stream) {
      return forward(ToMessage(request), stream).status();
    };
  }
  if (!handlers.exec) {
    handlers.exec = [forward](const ExecRequest& request, Stream& stream) {
      return forward(ToMessage(request, /*attach=*/false), stream);
    };
  }
  if (!handlers.attach) {
    handlers.attach = [forward](const ExecRequest& request, Stream& stream) {
      return forward(ToMessage(request, /*attach=*/true), stream).status();
    };
  }
  if (!handlers.port_forward) {
    handlers.port_forward = [forward](const PortForwardRequest& request, Stream& stream) {
      return forward(ToMessage(request), stream).status();
    };
  }
}

base::Handle StreamBroker::Serve(const v1::StreamOutput& first, GrpcCall& call) {
  const auto found = sessions_.find(first.id());
  if (found == sessions_.end() || found->second.answered || !found->second.ended.ok()) {
    call.Finish(absl::NotFoundError(
        "the first message must have the ID of a StreamRequest that is waiting for its answer"));
    return {};
  }
  Session& session = found->second;
  session.call = &call;
  session.answered = true;
  Wake(session.awaiting_output, absl::OkStatus());
  return base::Handle([this, id = first.id()] {
    const auto open = sessions_.find(id);
    if (open == sessions_.end()) return;
    open->second.call = nullptr;
    End(id, absl::UnavailableError("this node's runtime has dropped the stream"));
  });
}

void StreamBroker::End(uint64_t id, const absl::Status& why) {
  Session& session = sessions_.at(id);
  session.ended.Update(why);
  if (GrpcCall* call = std::exchange(session.call, nullptr)) {
    call->Receive(nullptr);
    call->AwaitDrained(nullptr);
    call->Finish(why);
  }
  Wake(session.awaiting_output, session.ended);
  Wake(session.awaiting_room, session.ended);
}

}  // namespace mooring::kubelet::control
