#include "kubelet/server/handlers.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "base/util/try.h"
#include "kubelet/config/configz.h"

namespace mooring::kubelet {
namespace {

constexpr absl::string_view kText = "text/plain; charset=utf-8";

void Refuse(HttpExchange& exchange, int status, absl::string_view message) {
  exchange.Respond(status, kText, absl::StrCat(message, "\n"));
}

void NotFound(HttpExchange& exchange) { Refuse(exchange, 404, "404 page not found"); }

// Answers the request itself unless the route exists and takes the method.
bool Routable(HttpExchange& exchange, const Route& route) {
  if (route.endpoint == Endpoint::kNone) {
    NotFound(exchange);
  } else if (route.verb.empty()) {
    Refuse(exchange, 405, "Method not allowed");
  } else {
    return true;
  }
  return false;
}

void HandOver(HttpExchange& exchange, const HttpHandler& handler, bool enabled) {
  if (!enabled) return Refuse(exchange, 405, "Debug endpoints are disabled.");
  if (!handler)
    return Refuse(exchange, 501,
                  "This node's agent does not implement this: it runs no containers.");
  handler(exchange);
}

// An exchange whose request says who asks, and no longer holds the credential.
class AdmittedExchange final : public HttpExchange {
 public:
  AdmittedExchange(HttpExchange& inner, Caller caller) : inner_(inner), request_(inner.request()) {
    request_.user = std::move(caller.name);
    request_.groups = std::move(caller.groups);
    std::erase_if(request_.headers,
                  [](const auto& header) { return header.first == "authorization"; });
  }

  const HttpRequest& request() const override { return request_; }
  void Respond(int status, absl::string_view content_type, absl::string_view body) override {
    inner_.Respond(status, content_type, body);
  }
  void Stream(absl::string_view content_type) override { inner_.Stream(content_type); }
  void Upgrade(const HttpFields& headers) override { inner_.Upgrade(headers); }
  bool Write(absl::string_view data) override { return inner_.Write(data); }
  size_t Read(char* buffer, size_t size) override { return inner_.Read(buffer, size); }
  bool Closed() override { return inner_.Closed(); }

 private:
  HttpExchange& inner_;
  HttpRequest request_;
};

std::string DescribeHealth(absl::Duration heartbeat_age, bool lapsed,
                           const std::vector<Wait>& waits) {
  std::string text = "[+]loop ok\n";
  if (lapsed) {
    absl::StrAppend(&text, "[-]heartbeat failed: none for ",
                    absl::FormatDuration(absl::Trunc(heartbeat_age, absl::Seconds(1))), "\n");
  }
  for (const Wait& wait : waits) {
    absl::StrAppend(&text, "[!]waiting ", wait.reason, ": ", wait.message,
                    "\n   remedy: ", wait.remedy, "\n");
  }
  return text + (lapsed ? "healthz check failed\n" : "healthz check passed\n");
}

}  // namespace

Handlers::Handlers(const ServedNode& node, const ClientCa& client_ca, EmbedderRoutes routes)
    : options_(node.options),
      log_(node.env.log),
      routes_(std::move(routes)),
      gateway_(node.loop),
      access_(options_, node.loop, client_ca,
              [this](kube::Request request) { return CallApi(std::move(request)); }),
      node_(node),
      metrics_(node) {
  for (const auto& [prefix, handler] : routes_.extra) extra_prefixes_.push_back(prefix);
  gateway_.Open(node.env.waits);
}

void Handlers::Stop() {
  gateway_.Close();
  metrics_.reset();
}

void Handlers::ServeSecure(HttpExchange& exchange, const std::vector<std::string>& peer) {
  const Route route =
      ParseRoute(exchange.request().method, exchange.request().path, extra_prefixes_);
  if (!Routable(exchange, route)) return;
  std::optional<Caller> caller = Admit(exchange, peer, route);
  if (!caller) return;
  AdmittedExchange admitted(exchange, *std::move(caller));
  Dispatch(admitted, route, options_.enable_debugging_handlers);
}

void Handlers::ServeReadOnly(HttpExchange& exchange) {
  const Route route = ParseRoute(exchange.request().method, exchange.request().path);
  if (Routable(exchange, route)) Dispatch(exchange, route, false);
}

void Handlers::ServeLiveness(HttpExchange& exchange) {
  const Route route = ParseRoute(exchange.request().method, exchange.request().path);
  if (route.endpoint != Endpoint::kHealthz) return NotFound(exchange);
  // A restart would not bring the API server back, so heartbeats do not count here.
  if (Routable(exchange, route)) Health(exchange, false);
}

absl::StatusOr<std::string> Handlers::CallApi(kube::Request request) {
  absl::StatusOr<std::string> reply = gateway_.AwaitValue<std::string>(
      {}, [&](auto done) { return node_.client.Call(std::move(request), std::move(done)); });
  if (reply.ok()) reviews_failing_ = false;
  return reply;
}

std::optional<Caller> Handlers::Admit(HttpExchange& exchange, const std::vector<std::string>& peer,
                                      const Route& route) {
  const HttpRequest& request = exchange.request();
  absl::StatusOr<Caller> caller = access_.Authenticate(peer, request.Header("authorization"));
  const absl::Status status = caller.ok() ? access_.Authorize(*caller, route) : caller.status();
  if (status.ok()) return *std::move(caller);
  log_.Verbose(2, "Refusing a request", {{"path", request.path}, {"err", status}});
  if (absl::IsUnauthenticated(status)) {
    exchange.Respond(401, kText, "Unauthorized");
  } else if (absl::IsPermissionDenied(status)) {
    Refuse(exchange, 403, status.message());
  } else {
    if (!reviews_failing_.exchange(true)) {
      log_.Warning("Refusing the port's clients, since the API server cannot vouch for them",
                   {{"err", status}});
    }
    Refuse(exchange, 500,
           "This node cannot check the request with the API server; its log says why.");
  }
  return std::nullopt;
}

void Handlers::Dispatch(HttpExchange& exchange, const Route& route, bool debugging) {
  switch (route.endpoint) {
    case Endpoint::kHealthz:
      return Health(exchange, true);
    case Endpoint::kMetrics:
      return Metrics(exchange);
    case Endpoint::kPods:
      return Pods(exchange);
    case Endpoint::kConfigz:
      return debugging ? exchange.Respond(200, kube::kJson, ConfigzJson(options_))
                       : NotFound(exchange);
    case Endpoint::kContainerLogs:
      return HandOver(exchange, routes_.container_logs, debugging);
    case Endpoint::kExec:
      return HandOver(exchange, routes_.exec, debugging);
    case Endpoint::kAttach:
      return HandOver(exchange, routes_.attach, debugging);
    case Endpoint::kPortForward:
      return HandOver(exchange, routes_.port_forward, debugging);
    case Endpoint::kExtra:
      return HandOver(exchange, routes_.extra.at(route.prefix), true);
    case Endpoint::kNone:
      return NotFound(exchange);
  }
}

void Handlers::Health(HttpExchange& exchange, bool needs_heartbeat) {
  absl::Duration age;
  std::vector<Wait> waits;
  const absl::Status running = gateway_.Run([&] {
    age = node_.presence.state().heartbeat_age;
    waits = node_.env.waits.List();
  });
  if (!running.ok()) return Refuse(exchange, 503, running.message());
  const bool lapsed = needs_heartbeat && age > options_.node_lease_duration;
  const bool verbose = absl::c_any_of(
      exchange.request().query, [](const auto& parameter) { return parameter.first == "verbose"; });
  exchange.Respond(lapsed ? 500 : 200, kText,
                   lapsed || verbose ? DescribeHealth(age, lapsed, waits) : "ok");
}

void Handlers::Metrics(HttpExchange& exchange) {
  std::string text;
  const absl::Status running = gateway_.Run([&] {
    if (metrics_) text = metrics_->Text();
  });
  if (!running.ok()) return Refuse(exchange, 503, running.message());
  exchange.Respond(200, "text/plain; version=0.0.4; charset=utf-8", text);
}

void Handlers::Pods(HttpExchange& exchange) {
  const absl::StatusOr<PodList> list =
      gateway_.AwaitValue<PodList>({}, [&](auto done) { return node_.pods.List(std::move(done)); });
  if (!list.ok()) return Refuse(exchange, 503, list.status().message());
  exchange.Respond(200, kube::kJson, *list->json);
}

}  // namespace mooring::kubelet
