#include "kubelet/server/handlers.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "base/util/text.h"
#include "kubelet/config/configz.h"

namespace mooring::kubelet {
namespace {

constexpr absl::string_view kText = "text/plain; charset=utf-8";
constexpr absl::string_view kMetricsText = "text/plain; version=0.0.4; charset=utf-8";
constexpr absl::string_view kNotFound = "404 page not found";
constexpr absl::Duration kThreadRetryPeriod = absl::Seconds(5);

void Refuse(base::PendingRequest& request, int status, absl::string_view message) {
  request.Respond(status, kText, base::Printable(message) + "\n");
}

std::string DescribeHealth(absl::Duration heartbeat_age, bool lapsed,
                           const std::vector<Wait>& waits) {
  std::string text = "[+]loop ok\n";
  if (lapsed) {
    absl::StrAppend(&text, "[-]heartbeat failed: none for ",
                    absl::FormatDuration(absl::Trunc(heartbeat_age, absl::Seconds(1))), "\n");
  }
  for (const Wait& wait : waits) {
    absl::StrAppend(&text, "[!]waiting ", wait.reason, ": ", base::Printable(wait.message),
                    "\n   remedy: ", base::Printable(wait.remedy), "\n");
  }
  return text + (lapsed ? "healthz check failed\n" : "healthz check passed\n");
}

}  // namespace

Handlers::Handlers(const ServedNode& node, EmbedderRoutes routes)
    : node_(node),
      routes_(std::make_shared<const EmbedderRoutes>(std::move(routes))),
      access_(node.env, node.options,
              [&client = node.client](kube::Request request, auto done) {
                return client.Call(std::move(request), std::move(done));
              }),
      metrics_(node),
      stats_(node.env, node.options, node.pod_stats),
      threads_(
          node.env, "handler threads",
          {.reason = base::Reason("PortNotServing"),
           .message = "the secure port cannot run the embedder's handlers",
           .remedy = "raise the limit on tasks (TasksMax in the systemd unit, or ulimit -u)"}) {
  for (const auto& [prefix, handler] : routes_->extra) extra_prefixes_.push_back(prefix);
}

void Handlers::Serve(PortKind port, Request request,
                     std::optional<absl::StatusOr<base::Names>> certificate) {
  HttpRequest& http = request->request();
  const Route route = port == PortKind::kSecure
                          ? ParseRoute(http.method, http.path, extra_prefixes_)
                          : ParseRoute(http.method, http.path);
  if (route.endpoint == Endpoint::kNone ||
      (port == PortKind::kHealthz && route.endpoint != Endpoint::kHealthz)) {
    return Refuse(*request, 404, kNotFound);
  }
  if (route.verb.empty()) return Refuse(*request, 405, "Method not allowed");
  if (port != PortKind::kSecure) return Dispatch(port, request, route);

  const Credentials credentials{.address = request->peer().address,
                                .certificate = std::move(certificate),
                                .authorization = std::string(http.Header("authorization"))};
  // The embedder's handlers have no use for the client's token.
  std::erase_if(http.headers, [](const auto& header) { return header.first == "authorization"; });
  steps_[request] = access_.Authenticate(
      credentials, [this, request, route](const absl::StatusOr<Caller>& caller) {
        if (!caller.ok()) return RefuseAccess(request, caller.status());
        Authorize(request, route, *caller);
      });
}

void Handlers::Abandon(const std::weak_ptr<base::PendingRequest>& request) {
  steps_.erase(request.lock());
}

void Handlers::Authorize(const Request& request, const Route& route, const Caller& caller) {
  if (caller.name != kAnonymousUser) request->SetAuthenticated(true);
  request->request().user = caller.name;
  request->request().groups = caller.groups;
  steps_[request] = access_.Authorize(caller, route, [this, request, route](absl::Status status) {
    if (!status.ok()) return RefuseAccess(request, status);
    const auto finished = steps_.extract(request);
    // An anonymous client that is allowed in must not be displaced by those that are not.
    if (request->request().user == kAnonymousUser) request->SetAuthenticated(true);
    Dispatch(PortKind::kSecure, request, route);
  });
}

void Handlers::RefuseAccess(const Request& request, const absl::Status& error) {
  const auto finished = steps_.extract(request);
  node_.env.log.Verbose(
      2, "Refusing a request",
      {{"client", request->peer().address}, {"path", request->request().path}, {"err", error}});
  if (absl::IsUnauthenticated(error)) {
    request->SetAuthenticated(false);
    request->Respond(401, kText, "Unauthorized");
  } else if (absl::IsPermissionDenied(error)) {
    // Every pod has a valid token, so a token alone must not earn a lasting place.
    request->SetAuthenticated(false);
    Refuse(*request, 403, error.message());
  } else {
    Refuse(*request, 500,
           "This node cannot check the request with the API server; `mooring status` says why.");
  }
}

void Handlers::Dispatch(PortKind port, const Request& request, const Route& route) {
  const bool debugging = port == PortKind::kSecure && node_.options.enable_debugging_handlers;
  switch (route.endpoint) {
    case Endpoint::kHealthz:
      return ServeHealth(port, *request);
    case Endpoint::kMetrics:
      return request->Respond(200, kMetricsText, metrics_.Text());
    case Endpoint::kResourceMetrics:
      return ServeStats(request, StatsPage::kResourceMetrics, kMetricsText);
    case Endpoint::kSummary:
      return ServeStats(request,
                        request->request().Query("only_cpu_and_memory") == "true"
                            ? StatsPage::kCpuAndMemorySummary
                            : StatsPage::kSummary,
                        kube::kJson);
    case Endpoint::kPods:
      return ServePods(request);
    case Endpoint::kConfigz:
      if (!debugging) return Refuse(*request, 404, kNotFound);
      return request->Respond(200, kube::kJson, ConfigzJson(node_.options));
    case Endpoint::kContainerLogs:
      return RunEmbedderHandler(request, routes_->container_logs, debugging);
    case Endpoint::kExec:
      return RunEmbedderHandler(request, routes_->exec, debugging);
    case Endpoint::kAttach:
      return RunEmbedderHandler(request, routes_->attach, debugging);
    case Endpoint::kPortForward:
      return RunEmbedderHandler(request, routes_->port_forward, debugging);
    case Endpoint::kExtra:
      return RunEmbedderHandler(request, routes_->extra.at(route.prefix), true);
    case Endpoint::kNone:
      return Refuse(*request, 404, kNotFound);
  }
}

void Handlers::ServeHealth(PortKind port, base::PendingRequest& request) const {
  const absl::Duration age = node_.presence.state().heartbeat_age;
  // The healthz port is a liveness check, and a restart would not bring the API server back.
  const bool lapsed = port != PortKind::kHealthz && age > node_.options.node_lease_duration;
  const bool verbose = absl::c_any_of(
      request.request().query, [](const auto& parameter) { return parameter.first == "verbose"; });
  request.Respond(lapsed ? 500 : 200, kText,
                  lapsed || verbose ? DescribeHealth(age, lapsed, node_.env.waits.List()) : "ok");
}

void Handlers::ServePods(const Request& request) {
  steps_[request] = node_.pods.List([this, request](const absl::StatusOr<PodList>& list) {
    const auto finished = steps_.extract(request);
    if (!list.ok()) return Refuse(*request, 503, list.status().message());
    request->Respond(200, kube::kJson, list->json);
  });
}

void Handlers::ServeStats(const Request& request, StatsPage page, absl::string_view content_type) {
  steps_[request] =
      stats_.Get(page, [this, request, content_type](std::shared_ptr<const std::string> body) {
        const auto finished = steps_.extract(request);
        request->Respond(200, content_type, std::move(body));
      });
}

void Handlers::RunEmbedderHandler(const Request& request, const HttpHandler& handler,
                                  bool enabled) {
  if (!enabled) return Refuse(*request, 405, "Debug endpoints are disabled.");
  const absl::Status started = node_.hooks.Spawn(
      "a route's handler", [request, &handler, owner = routes_] { request->RunHandler(handler); });
  if (!started.ok()) Refuse(*request, 503, started.message());
  NoteThreadStart(started);
}

void Handlers::NoteThreadStart(const absl::Status& status) {
  if (status.ok()) {
    thread_retry_.Reset();
    return threads_.Satisfy();
  }
  threads_.Fail(status);
  thread_retry_ = node_.env.loop.After(
      kThreadRetryPeriod, [this] { NoteThreadStart(node_.hooks.Spawn("a probe", [] {})); });
}

}  // namespace mooring::kubelet
