#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/http/http_server.h"
#include "base/net/ip.h"
#include "base/thread/hook_runner.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "certmgr/approver/controller.h"
#include "kubelet/cli/approver_setup.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"

namespace mooring::cli {
namespace {

constexpr int kMaxPort = 65535;

absl::StatusOr<std::unique_ptr<base::HttpServer>> Listen(absl::string_view address,
                                                         const base::Logger& log) {
  const size_t colon = address.rfind(':');
  const absl::string_view host =
      absl::StripSuffix(absl::StripPrefix(address.substr(0, colon), "["), "]");
  int port = 0;
  if (colon == absl::string_view::npos || !absl::SimpleAtoi(address.substr(colon + 1), &port) ||
      port < 0 || port > kMaxPort || (!host.empty() && !base::IpAddress::Parse(host))) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", address, "\" is not an address such as :8080 or 127.0.0.1:8080"));
  }
  MOORING_ASSIGN(
      auto server,
      base::HttpServer::Listen(
          {.address = host.empty() ? "0.0.0.0" : std::string(host), .port = port, .log = log}));
  log.Info("Serving health and metrics", {{"port", server->port()}});
  return server;
}

// Every answer passes through the loop, so /healthz fails if that is stuck, but not for an outage
// of the API server, which a restart would not fix.
void Answer(const approver::Controller& controller, base::PendingRequest& pending) {
  const std::string& path = pending.request().path;
  if (path == "/metrics") {
    return pending.Respond(200, "text/plain; version=0.0.4", controller.Metrics());
  }
  const absl::Status readiness = controller.Readiness();
  if (path == "/healthz" || (path == "/readyz" && readiness.ok())) {
    return pending.Respond(200, "text/plain", "ok");
  }
  if (path == "/readyz") {
    return pending.Respond(503, "text/plain", base::Printable(readiness.message()));
  }
  pending.Respond(404, "text/plain", "try /healthz, /readyz or /metrics");
}

}  // namespace

int Approve(const std::vector<std::string>& args) {
  base::FlagSet flag_set("mooring approve SOURCE-OF-TRUTH [FLAGS]",
                         "Approves the serving CSRs of kubelets and Mooring nodes, denies those "
                         "that can never be right, and leaves the rest pending with an Event.\n"
                         "With --machines or --machine-ca, it does the same for client CSRs.");
  ApproverFlags flags;
  flags.AddTo(flag_set);
  if (const std::optional<int> code = ParseFlags(flag_set, args)) return *code;
  StopSignal stop;
  const base::HookRunner log_runner(base::WriteToStderr, flags.verbosity);
  const base::Logger& log = log_runner.log();
  const absl::StatusOr<ApproverSetup> setup = LoadApproverSetup(flags, log);
  if (!setup.ok()) return Fail(setup.status());
  std::unique_ptr<base::HttpServer> server;
  if (!flags.metrics_address.empty()) {
    auto listening = Listen(flags.metrics_address, log);
    if (!listening.ok()) return Fail(base::Within("--metrics-bind-address", listening.status()));
    server = *std::move(listening);
  }

  kube::Session& running = *setup->session;
  std::optional<approver::Controller> controller;
  running.loop().Run([&] { controller.emplace(running.env(), running.client(), setup->options); });
  if (server) {
    server->Serve({.route = [&](const std::shared_ptr<base::PendingRequest>& pending) {
      running.loop().Post([&controller, pending] { Answer(*controller, *pending); });
    }});
  }
  stop.Wait();
  server.reset();
  running.loop().Run([&] { controller.reset(); });
  return 0;
}

}  // namespace mooring::cli
