#include "e2e/fuzz/runtime_targets.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/thread/hook_runner.h"
#include "base/thread/watched.h"
#include "base/util/json.h"
#include "boost/json/serialize.hpp"
#include "e2e/fuzz/targets.h"
#include "kubelet/inputs/rules.h"
#include "kubelet/pods/pod_checks.h"
#include "kubelet/pods/status_rules.h"
#include "kubelet/streams/routes.h"
#include "kubelet/streams/spdy.h"

namespace mooring::fuzz {
namespace {

namespace inputs = kubelet::inputs;
namespace streams = kubelet::streams;

// A client that sends its bytes a few at a time, and then leaves.
class ScriptedExchange final : public HttpExchange {
 public:
  ScriptedExchange(HttpRequest request, absl::string_view input)
      : request_(std::move(request)), input_(input) {}

  const HttpRequest& request() const override { return request_; }
  void Respond(int, absl::string_view, absl::string_view) override {}
  void Stream(absl::string_view) override {}
  void Upgrade(const HttpFields&) override {}
  bool Write(absl::string_view) override { return true; }
  size_t Read(char* buffer, size_t size) override {
    size = input_.copy(buffer, std::min<size_t>(size, 7));
    input_.remove_prefix(size);
    return size;
  }
  bool Closed() override { return input_.empty(); }

 private:
  const HttpRequest request_;
  absl::string_view input_;
};

std::string ReadAll(Stream& stream) {
  std::string all;
  for (char byte = 0; stream.Read(&byte, 1) == 1;) all += byte;
  stream.Write(all);
  return all;
}

// Returns what the decoder makes of the input, with the pieces of each data frame joined.
std::string Decode(absl::string_view input, size_t piece) {
  streams::SpdyDecoder decoder;
  std::string events;
  for (size_t at = 0; at < input.size(); at += piece) {
    absl::string_view rest = input.substr(at, piece);
    while (true) {
      const auto event = decoder.Next(rest);
      if (!event.ok()) return events + "!";
      if (!*event) break;
      const streams::SpdyEvent& next = **event;
      absl::StrAppend(&events, next.data, next.fin ? "|" : "");
      if (next.type != streams::SpdyEvent::Type::kData)
        absl::StrAppend(&events, next.id, next.headers.size());
    }
  }
  return events;
}

struct FixedSources final : inputs::Sources {
  absl::StatusOr<const inputs::Data*> GetConfigMap(const std::string&,
                                                   const std::string&) override {
    return &data;
  }
  absl::StatusOr<const inputs::Data*> GetSecret(const std::string&, const std::string&) override {
    return &data;
  }
  absl::StatusOr<inputs::Services> ListServices(const std::string&, const std::string&) override {
    return inputs::Services();
  }
  absl::StatusOr<std::string> GetToken(const Pod&, const inputs::TokenSpec&) override {
    return "t";
  }
  absl::StatusOr<kubelet::NodeFacts> GetNode() override {
    return kubelet::NodeFacts{{"192.0.2.1"}, {{"cpu", "2"}}};
  }

  const inputs::Data data{.data = {{"k", "v"}}};
};

}  // namespace

bool Spdy(absl::string_view input) {
  const std::string events = Decode(input, input.size());
  Require(events == Decode(input, 3), "events do not depend on where the bytes are cut");
  base::HookRunner runner(nullptr, 0);
  ScriptedExchange exchange(
      {.path = "/portForward/ns/pod",
       .headers = {{"upgrade", "SPDY/3.1"}, {"x-stream-protocol-version", "portforward.k8s.io"}}},
      input);
  const auto forward = [](const PortForwardRequest&, Stream& stream) {
    return absl::InternalError(ReadAll(stream));
  };
  streams::MakeRoutes({}, {.port_forward = forward}, {}, runner).port_forward(exchange);
  return !absl::EndsWith(events, "!");
}

bool WebSocketExec(absl::string_view input) {
  base::Watched<std::optional<std::string>> received;
  base::HookRunner runner(nullptr, 0);
  ScriptedExchange exchange(
      {.path = "/exec/ns/pod/c",
       .query = {{"command", "cat"}, {"input", "1"}, {"output", "1"}, {"tty", "1"}},
       .headers = {{"host", "node"},
                   {"connection", "Upgrade"},
                   {"upgrade", "websocket"},
                   {"sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="},
                   {"sec-websocket-version", "13"},
                   {"sec-websocket-protocol", "v5.channel.k8s.io"}}},
      input);
  const auto exec = [&](const ExecRequest&, Stream& stream) {
    received.Set(ReadAll(stream));
    return 0;
  };
  streams::MakeRoutes({}, {.exec = exec}, {}, runner).exec(exchange);
  const auto text =
      received.Await([](const auto& set) { return set.has_value(); }, absl::Minutes(1));
  Require(text && text->size() <= input.size(), "the handler's input ends with the connection");
  return text == "hello";
}

bool PodRules(absl::string_view input) {
  const Pod pod{"ns", "web", "1", std::string(input)};
  FixedSources sources;
  const bool resolved = inputs::ResolveContainer(pod, "c", {}, sources).ok();
  for (const VolumeFile& file : inputs::ReadVolume(pod, "v", sources).value_or(VolumeFiles())) {
    Require(!absl::StartsWith(file.path, "/") && !absl::StrContains("/" + file.path + "/", "/../"),
            "no file leaves its volume");
  }
  const base::Json object = base::ParseJson(input);
  const base::Json* found = base::ObjectAt(object, "/status");
  const std::string status = found != nullptr ? boost::json::serialize(*found) : "";
  const bool valid = kubelet::CheckPodStatus(status).ok();
  kubelet::Declaration declared =
      kubelet::Declare({}, valid ? status : "{}", pod.json, absl::UnixEpoch());
  declared.finished = true;
  const std::string delivered = kubelet::WithDeclaredStatus(pod.json, declared);
  Require(!valid || kubelet::StatusChanges(delivered, declared, {}).empty(),
          "a status that has been delivered needs no second write");
  return resolved && valid;
}

}  // namespace mooring::fuzz
