#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/thread/no_throw.h"
#include "kubelet/streams/piped_stream.h"
#include "kubelet/streams/requests.h"
#include "kubelet/streams/sessions.h"

namespace mooring::kubelet::streams {
namespace {

using Event = Channels::Event;
// The channel of each stream, by the name that SPDY's streamType header gives it.
using Numbers = std::map<std::string, uint32_t>;

// The kubelet gives a client this long to open its streams.
constexpr absl::Duration kOpenTimeout = absl::Seconds(30);

std::set<std::string> ExpectedStreams(const ExecRequest& request) {
  std::set<std::string> names = {"error"};
  if (request.input) names.insert("stdin");
  if (request.output) names.insert("stdout");
  if (request.error) names.insert("stderr");
  if (request.tty) names.insert("resize");
  return names;
}

class ExecSession : public std::enable_shared_from_this<ExecSession> {
 public:
  ExecSession(Upgraded client, ExecRequest request)
      : client_(std::move(client)),
        request_(std::move(request)),
        missing_(ExpectedStreams(request_)),
        stream_({.output = [this](absl::string_view data) { return Send("stdout", data); },
                 .error = [this](absl::string_view data) { return Send("stderr", data); },
                 .end = [this] { EndOutputs(); }}) {
    if (!request_.input) stream_.EndInput();
  }

  void Serve(absl::Duration idle_timeout,
             const std::function<absl::StatusOr<int>(const ExecRequest&, Stream&)>& handler,
             base::HookRunner& runner) {
    const absl::Cleanup close = [this] { stream_.Close(); };
    client_.connection->SetIdleTimeout(kOpenTimeout);
    if (!client_.spdy) UseFixedChannels();
    while (!missing_.empty()) {
      if (!HandleNext()) return;
    }
    client_.connection->SetIdleTimeout(idle_timeout);
    const absl::Status started = runner.Spawn("exec", [self = shared_from_this(), handler] {
      self->Finish(base::NoThrow([&] { return handler(self->request_, self->stream_); }));
    });
    if (!started.ok()) Finish(started);
    while (HandleNext()) continue;
    // kubectl takes a session that just ends for a command that has succeeded.
    SendOutcome(
        absl::AbortedError("the session ended before the command did, because it was idle or the "
                           "node's agent stopped"));
  }

 private:
  void UseFixedChannels() {
    numbers_ = {{"stdin", 0}, {"stdout", 1}, {"stderr", 2}, {"error", 3}, {"resize", 4}};
    std::erase_if(numbers_, [this](const auto& entry) { return !missing_.contains(entry.first); });
    missing_.clear();
    // Clients take an empty message on the first output as the sign that the session has begun.
    Send(request_.output ? "stdout" : request_.error ? "stderr" : "error", "");
  }

  bool Is(const char* name, uint32_t channel) const {
    const auto found = numbers_.find(name);
    return found != numbers_.end() && found->second == channel;
  }

  bool HandleNext() {
    std::optional<Event> event = client_.channels->Next();
    if (!event) return false;
    if (event->type == Event::Type::kOpen) {
      const std::string& name = event->headers["streamtype"];
      if (missing_.erase(name) == 0) {
        client_.channels->Refuse(event->channel);
        return true;
      }
      numbers_[name] = event->channel;
      client_.channels->Accept(event->channel);
    }
    if (Is("stdin", event->channel)) {
      if (!client_.connection->Feed(stream_, event->data)) return false;
      if (event->last) stream_.EndInput();
    } else if (Is("resize", event->channel)) {
      for (const TerminalSize size : sizes_.Feed(event->data)) stream_.Resize(size);
    }
    return true;
  }

  // An output that the client has not asked for is discarded.
  bool Send(const char* name, absl::string_view data) {
    const auto found = numbers_.find(name);
    return found == numbers_.end() || client_.channels->Send(found->second, data);
  }

  void End(const char* name) {
    if (const auto found = numbers_.find(name); found != numbers_.end()) {
      client_.channels->End(found->second);
    }
  }

  void EndOutputs() {
    End("stdout");
    End("stderr");
  }

  void SendOutcome(const absl::StatusOr<int>& exit_code) {
    if (!outcome_sent_.exchange(true)) Send("error", OutcomeJson(exit_code));
  }

  void Finish(const absl::StatusOr<int>& exit_code) {
    stream_.OnClose(nullptr);
    stream_.OnResize(nullptr);
    stream_.CloseInput();
    stream_.CloseOutput();
    SendOutcome(exit_code);
    for (const char* name : {"error", "stdin", "resize"}) End(name);
    client_.channels->EndAll();
  }

  const Upgraded client_;
  const ExecRequest request_;
  std::set<std::string> missing_;  // The streams that the client has yet to open.
  Numbers numbers_;                // It does not change once the handler has started.
  std::atomic<bool> outcome_sent_ = false;
  ResizeDecoder sizes_;
  PipedStream stream_;
};

}  // namespace

void ServeExec(const Upgraded& client, const ExecRequest& request, absl::Duration idle_timeout,
               const std::function<absl::StatusOr<int>(const ExecRequest&, Stream&)>& handler,
               base::HookRunner& runner) {
  std::make_shared<ExecSession>(client, request)->Serve(idle_timeout, handler, runner);
}

}  // namespace mooring::kubelet::streams
