#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/thread/no_throw.h"
#include "base/util/text.h"
#include "kubelet/streams/piped_stream.h"
#include "kubelet/streams/requests.h"
#include "kubelet/streams/sessions.h"

namespace mooring::kubelet::streams {
namespace {

using Event = Channels::Event;
using Handler = std::function<absl::Status(const PortForwardRequest&, Stream&)>;

// One TCP connection. It has a channel for its bytes, and another for the text of an error.
struct Forward {
  Forward(const std::shared_ptr<Channels>& channels, int port, uint32_t data, uint32_t error)
      : channels(channels),
        port(port),
        error_channel(error),
        stream({.output = [channels,
                           data](absl::string_view bytes) { return channels->Send(data, bytes); },
                .end = [channels, data] { channels->End(data); }}) {}

  void Finish(const absl::Status& status) {
    stream.OnClose(nullptr);
    stream.CloseInput();
    // An error after the client has given the connection up would make kubectl end the session.
    if (!status.ok() && !stream.Closed()) {
      channels->Send(error_channel, absl::StrCat("error forwarding port ", port, ": ",
                                                 base::Printable(status.message())));
    }
    stream.CloseOutput();
    channels->End(error_channel);
    finished = true;
  }

  const std::shared_ptr<Channels> channels;
  const int port;
  const uint32_t error_channel;
  PipedStream stream;
  std::atomic<bool> finished = false;
};

class PortForwardSession {
 public:
  PortForwardSession(const Upgraded& client, const StreamTarget& target, const Handler& handler,
                     base::HookRunner& runner)
      : client_(client), target_(target), handler_(handler), runner_(runner) {}
  ~PortForwardSession() {
    for (const auto& [channel, forward] : forwards_) forward->stream.Close();
  }

  // Port N has the channels 2N and 2N + 1, and each begins with the port, low byte first.
  void OpenFixed(const std::vector<int>& ports) {
    running_ = std::make_shared<std::atomic<size_t>>(ports.size());
    for (uint32_t i = 0; i < ports.size(); ++i) {
      const std::string greeting = {static_cast<char>(ports[i]), static_cast<char>(ports[i] >> 8)};
      client_.channels->Send(2 * i, greeting);
      client_.channels->Send(2 * i + 1, greeting);
      Start(ports[i], 2 * i, 2 * i + 1);
    }
  }

  void Serve() {
    while (std::optional<Event> event = client_.channels->Next()) {
      if (event->type == Event::Type::kOpen) Open(*event);
      if (event->type == Event::Type::kReset) {
        std::erase_if(halves_, [&](const auto& half) { return half.second == event->channel; });
      }
      const auto found = forwards_.find(event->channel);
      if (found == forwards_.end()) continue;
      PipedStream& stream = found->second->stream;
      if (!client_.connection->Feed(stream, event->data)) return;
      // A handler must never take a reset for the orderly end of its input.
      if (event->type == Event::Type::kReset) stream.Close();
      if (event->last) stream.EndInput();
    }
  }

 private:
  // The client opens a connection's error stream, and then its data stream with the same request
  // ID.
  void Open(Event& event) {
    const absl::StatusOr<int> port = ParsePort(event.headers["port"]);
    const std::string& type = event.headers["streamtype"];
    const std::string& id = event.headers["requestid"];
    if (port.ok() && type == "error" && halves_.size() < kMaxForwardedConnections &&
        halves_.try_emplace(id, event.channel).second) {
      return client_.channels->Accept(event.channel);
    }
    const auto half = halves_.find(id);
    if (!port.ok() || type != "data" || half == halves_.end()) {
      return client_.channels->Refuse(event.channel);
    }
    client_.channels->Accept(event.channel);
    client_.connection->NoteActivity();
    Start(*port, event.channel, halves_.extract(half).mapped());
  }

  void Start(int port, uint32_t data, uint32_t error) {
    std::erase_if(forwards_, [](const auto& entry) { return entry.second->finished.load(); });
    const auto forward = std::make_shared<Forward>(client_.channels, port, data, error);
    if (forwards_.size() >= kMaxForwardedConnections) {
      return forward->Finish(absl::ResourceExhaustedError(
          absl::StrCat("this session has ", kMaxForwardedConnections, " connections already")));
    }
    forwards_[data] = forward;
    const auto finish = [forward, running = running_](const absl::Status& status) {
      forward->Finish(status);
      if (running && --*running == 0) forward->channels->EndAll();
    };
    const absl::Status started =
        runner_.Spawn("port_forward", [forward, finish, handler = handler_, target = target_] {
          finish(base::NoThrow([&] { return handler({target, forward->port}, forward->stream); }));
        });
    if (!started.ok()) finish(started);
  }

  const Upgraded& client_;
  const StreamTarget& target_;
  const Handler& handler_;
  base::HookRunner& runner_;
  std::map<std::string, uint32_t> halves_;  // Error channels that await their pair, by request ID.
  std::map<uint32_t, std::shared_ptr<Forward>> forwards_;  // By the data channel.
  // With fixed channels, the session ends when this many more handlers have returned.
  std::shared_ptr<std::atomic<size_t>> running_;
};

}  // namespace

void ServePortForward(const Upgraded& client, const StreamTarget& target,
                      const std::vector<int>& ports, const Handler& handler,
                      base::HookRunner& runner) {
  PortForwardSession session(client, target, handler, runner);
  if (!client.spdy) session.OpenFixed(ports);
  session.Serve();
}

}  // namespace mooring::kubelet::streams
