#include "kubelet/streams/routes.h"

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kubelet/streams/requests.h"
#include "kubelet/streams/sessions.h"
#include "kubelet/streams/websocket.h"

namespace mooring::kubelet::streams {
namespace {

constexpr char kV4[] = "v4.channel.k8s.io";
constexpr char kV5[] = "v5.channel.k8s.io";
constexpr char kPortForward[] = "portforward.k8s.io";
constexpr char kTunnel[] = "SPDY/3.1+portforward.k8s.io";

using Protocols = std::vector<std::string>;

void Refuse(HttpExchange& exchange, int status, const absl::Status& error) {
  exchange.Respond(status, "text/plain", base::Printable(error.message()) + "\n");
}

// Gives a command that has no handler one that says so. Clients show the error of a session that
// has begun, and garble that of a refused upgrade.
template <typename Result, typename Request>
void FillIn(std::function<Result(const Request&, Stream&)>& handler, const char* command) {
  if (!handler) handler = [command](const Request&, Stream&) { return Unsupported(command); };
  // Each call takes a copy of the function, and an embedder's may have state that must not be
  // copied.
  handler = [shared = std::make_shared<std::function<Result(const Request&, Stream&)>>(
                 std::move(handler))](const Request& request, Stream& stream) {
    return (*shared)(request, stream);
  };
}

// Returns the first protocol in the header that is also `supported`.
absl::StatusOr<std::string> Negotiate(const HttpRequest& request, absl::string_view header,
                                      const Protocols& supported) {
  for (const std::string& offered : ListOf(request.headers, header)) {
    if (absl::c_linear_search(supported, offered)) return offered;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the header ", header, " offers none of these protocols: ", absl::StrJoin(supported, ", ")));
}

bool AsksFor(const HttpRequest& request, absl::string_view upgrade) {
  return absl::EqualsIgnoreCase(request.Header("upgrade"), upgrade);
}

// After an error, nothing has been sent.
absl::StatusOr<Upgraded> Upgrade(HttpExchange& exchange, absl::Duration idle_timeout,
                                 const Protocols& over_spdy, const Protocols& over_websocket) {
  const HttpRequest& request = exchange.request();
  const auto connection = std::make_shared<Connection>(exchange, idle_timeout);
  if (AsksFor(request, "SPDY/3.1")) {
    MOORING_ASSIGN(const std::string protocol,
                   Negotiate(request, "x-stream-protocol-version", over_spdy));
    exchange.Upgrade({{"Connection", "Upgrade"},
                      {"Upgrade", "SPDY/3.1"},
                      {"X-Stream-Protocol-Version", protocol}});
    return Upgraded{connection, Channels::OverSpdy(connection, nullptr), /*spdy=*/true};
  }
  MOORING_ASSIGN(const std::string protocol,
                 Negotiate(request, "sec-websocket-protocol", over_websocket));
  MOORING_ASSIGN(std::unique_ptr<WebSocket> socket,
                 WebSocket::Accept(connection, request, protocol));
  if (protocol == kTunnel) {
    return Upgraded{connection, Channels::OverSpdy(connection, std::move(socket)), /*spdy=*/true};
  }
  return Upgraded{connection,
                  Channels::OverWebSocket(connection, std::move(socket), protocol == kV5)};
}

// Makes the handler of a route that upgrades its connection. `serve` returns an error only before
// it has answered.
HttpHandler Upgrading(std::function<absl::Status(HttpExchange&)> serve) {
  return [serve = std::move(serve)](HttpExchange& exchange) {
    if (!AsksFor(exchange.request(), "SPDY/3.1") && !AsksFor(exchange.request(), "websocket")) {
      return Refuse(exchange, 501,
                    absl::UnimplementedError("This route is implemented only for a client that "
                                             "upgrades to SPDY/3.1 or WebSocket."));
    }
    if (const absl::Status status = serve(exchange); !status.ok()) Refuse(exchange, 400, status);
  };
}

HttpHandler ExecRoute(std::function<absl::StatusOr<int>(const ExecRequest&, Stream&)> handler,
                      bool attach, absl::Duration idle_timeout, base::HookRunner& runner) {
  return Upgrading([=, &runner](HttpExchange& exchange) -> absl::Status {
    MOORING_ASSIGN(const ExecRequest request, ParseExecRequest(exchange.request(), attach));
    MOORING_ASSIGN(const Upgraded client, Upgrade(exchange, idle_timeout, {kV5, kV4}, {kV5, kV4}));
    const absl::Cleanup detach = [&] { client.connection->Detach(/*close=*/true); };
    ServeExec(client, request, idle_timeout, handler, runner);
    return absl::OkStatus();
  });
}

HttpHandler PortForwardRoute(
    std::function<absl::Status(const PortForwardRequest&, Stream&)> handler,
    absl::Duration idle_timeout, base::HookRunner& runner) {
  return Upgrading([=, &runner](HttpExchange& exchange) -> absl::Status {
    const HttpRequest& request = exchange.request();
    std::vector<int> ports;
    for (const std::string& text : ListOf(request.query, "port")) {
      MOORING_ASSIGN(ports.emplace_back(), ParsePort(text));
    }
    const Protocols over_websocket = {kTunnel, kV4};
    const bool fixed_channels =
        AsksFor(request, "websocket") &&
        Negotiate(request, "sec-websocket-protocol", over_websocket).value_or("") == kV4;
    if (fixed_channels && (ports.empty() || ports.size() > kMaxForwardedConnections)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the parameter port must name 1 to ", kMaxForwardedConnections, " ports"));
    }
    MOORING_ASSIGN(const Upgraded client,
                   Upgrade(exchange, idle_timeout, {kPortForward}, over_websocket));
    const absl::Cleanup detach = [&] { client.connection->Detach(/*close=*/true); };
    ServePortForward(client, ParsePortForwardTarget(request), ports, handler, runner);
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status Unsupported(absl::string_view command) {
  return absl::UnimplementedError(absl::StrCat("this node does not support kubectl ", command,
                                               ": its agent has no runtime that serves it"));
}

Routes MakeRoutes(Routes raw, StreamHandlers typed, absl::Duration idle_timeout,
                  base::HookRunner& runner) {
  FillIn(typed.logs, "logs");
  FillIn(typed.exec, "exec");
  FillIn(typed.attach, "attach");
  FillIn(typed.port_forward, "port-forward");
  if (!raw.container_logs) {
    raw.container_logs = [logs = typed.logs, &runner](HttpExchange& exchange) {
      const absl::StatusOr<LogRequest> request = ParseLogRequest(exchange.request(), absl::Now());
      if (!request.ok()) return Refuse(exchange, 422, request.status());
      ServeLogs(exchange, *request, logs, runner);
    };
  }
  if (!raw.exec) raw.exec = ExecRoute(typed.exec, /*attach=*/false, idle_timeout, runner);
  if (!raw.attach) {
    const auto attach = [handler = typed.attach](const ExecRequest& request,
                                                 Stream& stream) -> absl::StatusOr<int> {
      MOORING_TRY(handler(request, stream));
      return 0;
    };
    raw.attach = ExecRoute(attach, /*attach=*/true, idle_timeout, runner);
  }
  if (!raw.port_forward)
    raw.port_forward = PortForwardRoute(typed.port_forward, idle_timeout, runner);
  return raw;
}

}  // namespace mooring::kubelet::streams
