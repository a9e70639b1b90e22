#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/env/wait_reasons.h"
#include "base/fs/files.h"
#include "base/util/try.h"
#include "certmgr/serving/stored_certificates.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"
#include "kubelet/cli/status_view.h"
#include "kubelet/control/client.h"
#include "mooring/options.h"

namespace mooring::cli {
namespace {

AgentStatus FromFiles(const std::string& cert_dir, const absl::Status& why) {
  certmgr::StoredCertificates stored = certmgr::ReadStoredCertificates(base::RealFiles(), cert_dir);
  AgentStatus status{.client_certificate = stored.client, .serving_certificate = stored.serving};
  if (stored.client)
    status.node_name = std::string(absl::StripPrefix(stored.client->common_name, "system:node:"));
  status.waits.push_back({.reason = base::Reason("AgentNotRunning"),
                          .message = std::string(why.message()),
                          .remedy = "systemctl start mooring, or check --root-dir",
                          .since = absl::Now()});
  if (!stored.problems.empty()) {
    status.waits.push_back(
        {.reason = base::Reason("StoredFilesUnusable"),
         .message = absl::StrJoin(stored.problems, "; "),
         .remedy = "ask as the agent's user; the agent itself sets damaged files aside",
         .since = absl::Now()});
  }
  return status;
}

}  // namespace

int Status(const std::vector<std::string>& args) {
  std::string root_dir = kubelet::Options().root_dir;
  std::string cert_dir;
  std::string output = "text";
  base::FlagSet flags(
      "mooring status [FLAGS]",
      "Shows how the node is, and what it is waiting for. Exits 0 if it is healthy, else 1.");
  flags.Add("root-dir", &root_dir, "The agent's root `DIR`.");
  flags.Add("cert-dir", &cert_dir,
            "The `DIR` to read if the agent is down; by default pki under the root.");
  flags.AddChoice("output,o", &output, {"text", "json"}, "The `FORMAT`.");
  if (const std::optional<int> code = ParseFlags(flags, args)) return *code;

  const absl::StatusOr<AgentStatus> live = kubelet::control::GetStatus(root_dir);
  if (absl::IsPermissionDenied(live.status()))
    return Fail(base::Within("ask as the agent's user, with sudo", live.status()));
  const StatusView view{
      .status = live.ok() ? *live
                          : FromFiles(cert_dir.empty() ? base::JoinPath(root_dir, "pki") : cert_dir,
                                      live.status()),
      .running = live.ok(),
      .now = absl::Now()};
  Print(output == "json" ? FormatJson(view) : FormatText(view));
  return Healthy(view) ? 0 : kExitFailure;
}

}  // namespace mooring::cli
